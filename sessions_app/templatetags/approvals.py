"""The card that asks for an approval on a session's page."""

from typing import Any

import orjson
from django import template
from django.db.models import Q
from django.utils.translation import gettext

from sessions_app.models import Approval, Session, SessionType
from sessions_app.tooling.grants import describe_allowance

register = template.Library()


@register.inclusion_tag("session/approval.html", takes_context=True)
def approval_card(context: template.Context, session: Session, view: str) -> dict[str, Any]:
    """Show the oldest question, but those that wait for an admin last."""
    questions = Approval.objects.questions(session)
    if not session.parent_id:  # a side task's tab may be out of sight
        sides = session.children.filter(type=SessionType.SIDE_TASK).values("id")
        questions = Approval.objects.open().filter(Q(root=session) | Q(root__in=sides), is_repeat=False)
    approval = questions.select_related("session").order_by("needs_admin", "id").first()
    if not approval:
        return {}
    arguments = approval.arguments
    if approval.preview and "path" in arguments:  # the diff says all the rest
        arguments = {"path": arguments["path"]}
    elif approval.hosts and "hosts" in arguments:
        arguments = arguments | {"hosts": ", ".join(arguments["hosts"])}
    return {
        "approval": approval,
        "arguments": [(name, _as_text(value)) for name, value in arguments.items()],
        "allowance": describe_allowance(approval.hosts, approval.grant, gettext),
        "may_approve": context["user"].is_staff or not approval.needs_admin,
        "same_questions": approval.waiting_calls - 1,
        "other_questions": questions.count() - 1,
        "composer": view == "conversation" and session.type != SessionType.SUBAGENT and session.pk,
    }


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
