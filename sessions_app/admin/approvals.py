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

from . import cells
from .base import Record


def open_for_admins() -> QuerySet[Approval]:
    return Approval.objects.filter(needs_admin=True, state=Approval.State.OPEN)


def _arguments(approval: Approval) -> str:
    """Whole, and with nothing in it that could hide or reorder a part of the command."""
    lines = "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value)}"
        for name, value in approval.arguments.items()
    )
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in lines)


@admin.register(Approval)
class ApprovalAdmin(Record):
    """Other approvals are their owners' to give."""

    list_display = ("id", "call", "asker", "user", "status", "asked")
    list_display_links = ("id", "call")
    list_select_related = ("session__user", "decided_by")
    ordering = ("id",)
    actions = ("approve", "deny")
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
        texts = {"Why it asks": approval.reason, "Call": _arguments(approval), "Preview": approval.preview}
        buttons = {"approve": "Approve", "deny": "Deny"} if is_open else {}
        return {"facts": facts, "texts": texts, "buttons": buttons, "live": is_open}

    @admin.action(description="Approve selected calls")
    def approve(self, request: Any, approvals: QuerySet[Approval]) -> None:
        self._decide(request, approvals, True)

    @admin.action(description="Deny selected calls")
    def deny(self, request: Any, approvals: QuerySet[Approval]) -> None:
        self._decide(request, approvals, False)

    def _decide(self, request: Any, approvals: QuerySet[Approval], approve: bool) -> None:
        # "Select all" would take in commands that were asked for after the page was read.
        seen = approvals.filter(pk__in=request.POST.getlist(admin.helpers.ACTION_CHECKBOX_NAME))
        answer = partial(decide, user=request.user, approve=approve)
        self.apply(request, seen, answer, "Approved" if approve else "Denied")
