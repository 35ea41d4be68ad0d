"""Holds a call back until a person has approved it, where its tool's rule asks for that."""

from sessions_app.actions import approvals
from sessions_app.common.errors import ToolError
from sessions_app.models import Permission, Wait
from sessions_app.tooling.approval import Rights
from sessions_app.tooling.tool import Kind

from .journal import Waiting
from .tool_use import ToolContext, ToolUse

DENIED = "The user denied this call. Do not try it again: find another way, or say what you need."


async def require_consent(context: ToolContext, use: ToolUse) -> None:
    """Return if the call may run. Raise ToolError if it was denied, and Waiting until it is answered."""
    if "approved" in use.progress:
        if not use.progress["approved"]:
            raise ToolError(DENIED)
        return
    if "asked" not in use.progress:
        if not (reason := use.tool.approval(use.arguments, _rights(context))):
            return
        preview = ""
        if use.tool.kind is Kind.WRITE:
            preview = await context.workspace.preview(use.key, use.tool.name, use.arguments)
        shown = use.arguments.model_dump(mode="json", exclude_unset=True)
        await context.journal.write(approvals.request, use.id, reason, shown, preview)
    raise Waiting(Wait.APPROVAL)


def _rights(context: ToolContext) -> Rights:
    level, facts = context.session.permission_level, context.briefing.facts
    asks = level == Permission.ASK or facts.get("asks", False)
    return Rights(level, asks, context.workspace.has_sandbox(context.briefing))
