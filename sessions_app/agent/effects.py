"""Runs a call that may change something, at most once however often its worker is lost."""

from collections.abc import Callable
from contextlib import nullcontext

from sessions_app.actions import commands
from sessions_app.actions.call_progress import start_call
from sessions_app.actions.command_hosts import CommandOwner
from sessions_app.common.errors import Superseded, ToolError
from sessions_app.models import Session
from sessions_app.models.formats import OpenCall
from sessions_app.store.tx import Tx
from sessions_app.tooling.tool import Kind
from sessions_app.workspace.types.outcomes import UNKNOWN_CALLER, Caller, Outcome

from .tool_use import ToolContext, ToolUse

CUT_SHORT = (
    "A server restart cut this call short. It was not run again, and may or may not have taken effect."
)


async def begin(context: ToolContext, use: ToolUse) -> None:
    """Commit that the call has started, after which no run will start it again."""
    context.guard.is_underway = True
    if "started" not in use.progress:
        started = await context.journal.write_and_confirm_claim(start_call, use.id, use.key)
        use.progress.update(started)


async def in_workspace(context: ToolContext, use: ToolUse, seen: Callable[[], dict[str, str]]) -> Outcome:
    """Run a WRITE or COMMAND tool. If an earlier run started it, find out what became of that instead."""
    if use.tool.kind is Kind.COMMAND:
        result = await _run_command(context, use)
        context.journal.defer(commands.close_command, use.key, result)
        return result
    # A runner keeps its own record of what it has started, so asking it again is safe.
    if "started" in use.progress and not context.workspace.is_remote:
        return await context.workspace.settle(use.key)
    await begin(context, use)
    return await context.workspace.call(use.key, use.tool.name, use.arguments, seen(), use.progress)


async def _run_command(context: ToolContext, use: ToolUse) -> Outcome:
    session, workspace, caller = context.session, context.workspace, UNKNOWN_CALLER
    if "started" in use.progress and not workspace.is_remote:
        return await workspace.settle(use.key)
    context.guard.is_underway = True
    if "started" not in use.progress:
        if not (begun := await context.journal.write_and_confirm_claim(_start_command, use)):
            raise Superseded
        use.progress.update(begun[0])
        caller = begun[1]
    owner = CommandOwner(session.pk, session.root_id, use.id)
    with nullcontext() if workspace.is_remote else context.services.commands.attend(use.key, owner):
        return await workspace.call(use.key, use.tool.name, use.arguments, {}, use.progress, caller)


def _start_command(tx: Tx, session: Session, use: ToolUse) -> tuple[OpenCall, Caller] | None:
    """Mark it as started and give it a row, or else hand the session to the machine where it must run."""
    if "started" not in session.open_calls[use.id]:
        if commands.hand_over_to_processes(tx, session):
            return None
        subject = getattr(use.arguments, use.tool.label.subject)
        text = subject if use.tool.label.subject == "command" else f"{use.tool.name} {subject}"
        commands.open_command(tx, session, use.id, use.key, text)
    return start_call(tx, session, use.id, use.key), commands.caller_of(session)


async def in_worker(context: ToolContext, use: ToolUse) -> Outcome:
    """Run an EXTERNAL tool, unless an earlier run started it."""
    if "started" in use.progress:
        raise ToolError(CUT_SHORT)
    await begin(context, use)
    return await use.tool.handler(context, use)
