"""Runs a call that may change something, at most once however often its worker is lost."""

import asyncio
from collections.abc import Callable

from sessions_app.actions.call_progress import start_call
from sessions_app.common.errors import ToolError
from sessions_app.workspace.types.outcomes import Outcome

from .journal import Journal
from .tool_use import ToolContext, ToolUse

CUT_SHORT = (
    "A server restart cut this call short. It was not run again, and may or may not have taken effect."
)


class EffectGuard:
    """Lets a worker that is shutting down stop a run between two effects, and not in the middle of one."""

    def __init__(self) -> None:
        self.is_underway = self.stop_after_current = False

    async def begin(self, journal: Journal, use: ToolUse) -> None:
        """Commit that the call has started, after which no run will start it again."""
        self.is_underway = True
        if "started" not in use.progress:
            started = await journal.write_and_confirm_claim(start_call, use.id, use.key)
            use.progress.update(started)

    def end(self) -> None:
        self.is_underway = False
        if self.stop_after_current:
            raise asyncio.CancelledError


async def in_workspace(
    context: ToolContext, guard: EffectGuard, use: ToolUse, seen: Callable[[], dict[str, str]]
) -> Outcome:
    """Run a WRITE or COMMAND tool. If an earlier run started it, find out what became of that instead."""
    # A runner keeps its own record of what it has started, so asking it again is safe.
    if "started" in use.progress and not context.workspace.is_remote:
        return await context.workspace.settle(use.key)
    await guard.begin(context.journal, use)
    return await context.workspace.call(use.key, use.tool.name, use.arguments, seen(), use.progress)


async def in_worker(context: ToolContext, guard: EffectGuard, use: ToolUse) -> Outcome:
    """Run an EXTERNAL tool, unless an earlier run started it."""
    if "started" in use.progress:
        raise ToolError(CUT_SHORT)
    await guard.begin(context.journal, use)
    return await use.tool.handler(context, use)
