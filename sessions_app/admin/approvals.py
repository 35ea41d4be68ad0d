"""The approvals that only an admin can give."""

import json
from functools import partial
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from sessions_app.actions.approvals import decide
from sessions_app.common.strings import Json
from sessions_app.models import Approval
from sessions_app.tooling.grants import describe_allowance

from . import cells
from .base import Record


def open_for_admins() -> QuerySet[Approval]:
    return Approval.objects.open().filter(needs_admin=True, is_repeat=False)


def _arguments(approval: Approval) -> str:
    """The call's arguments in full, with escapes for characters that could hide or reorder a part."""
    lines = "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value)}"
        for name, value in approval.arguments.items()
    )
    return _escaped(lines)


def _escaped(text: str) -> str:
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text)


@admin.register(Approval)
class ApprovalAdmin(Record):
    """Lists those that need an admin. The others are for their sessions' owners to answer."""

    list_display = ("id", "call", "asker", "user", "status", "asked")
    list_display_links = ("id", "call")
    list_select_related = ("session__user", "decided_by")
    ordering = ("id",)
    actions = ("approve", "remember", "deny")
    list_disable_select_all = True

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        # A decided one leaves the list, but its page and any row still on screen say what became of it.
        approvals = super().get_queryset(request)
        named = request.resolver_match and request.resolver_match.kwargs
        if named or request.method == "POST" or "pk__in" in request.GET:
            return approvals.filter(needs_admin=True)
        return approvals & open_for_admins()

    def call(self, approval: Approval) -> str:
        return format_html('<pre class="op-text op-cell">{}</pre>', _arguments(approval))

    @admin.display(description="Session")
    def asker(self, approval: Approval) -> str:
        return cells.row_link(approval.session)

    def user(self, approval: Approval) -> str:
        return cells.row_link(approval.session.user)

    @admin.display(description="State")
    def status(self, approval: Approval) -> str:
        return cells.stacked(cells.badge(approval.state), approval.decided_by or "")

    def asked(self, approval: Approval) -> str:
        return cells.moment(approval.created_at)

    def describe(self, request: HttpRequest, approval: Approval) -> Json:
        is_open = approval.state == Approval.State.OPEN
        facts = {
            "State": self.status(approval),
            "Tool": approval.tool,
            "Session": self.asker(approval),
            "User": self.user(approval),
            "Workspace": approval.session.workspace,
            "Asked": self.asked(approval),
        }
        if is_open:
            facts["Calls that ask this"] = str(approval.waiting_calls)
        texts = {
            "Why it asks": approval.reason,
            "Hosts": "\n".join(approval.hosts),
            "Call": _arguments(approval),
            "Preview": approval.preview,
            "Allowing it for the session covers": _escaped(
                describe_allowance(approval.hosts, approval.grant)
            ),
            "Why it was denied": approval.denial_reason,
        }
        remember = {"remember": "Allow for this session"} if approval.can_be_remembered else {}
        buttons = {"approve": "Approve", **remember, "deny": "Deny"} if is_open else {}
        return {"facts": facts, "texts": texts, "buttons": buttons, "live": is_open, "reason_box": is_open}

    @admin.action(description="Approve selected calls")
    def approve(self, request: Any, approvals: QuerySet[Approval]) -> None:
        self._decide(request, approvals, True)

    @admin.action(description="Allow selected calls for their sessions")
    def remember(self, request: Any, approvals: QuerySet[Approval]) -> None:
        self._decide(request, approvals, True, remember=True)

    @admin.action(description="Deny selected calls")
    def deny(self, request: Any, approvals: QuerySet[Approval]) -> None:
        self._decide(request, approvals, False, reason=request.POST.get("reason"))

    def _decide(self, request: Any, approvals: QuerySet[Approval], approve: bool, **details: Any) -> None:
        # "Select all" would take in commands that were asked for after the page was read.
        seen = approvals.filter(pk__in=request.POST.getlist(admin.helpers.ACTION_CHECKBOX_NAME))
        answer = partial(decide, user=request.user, approve=approve, **details)
        self.apply(request, seen, answer, "Approved" if approve else "Denied")
