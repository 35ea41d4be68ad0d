"""Operations on the workspace in the middle of a call that has had its effect, and so must not park."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from sessions_app.actions import runner
from sessions_app.common.strings import Json
from sessions_app.models import Permission, RunnerCall
from sessions_app.store.tx import Tx
from sessions_app.workspace.types import WorkspaceError

from .tool_use import ToolContext

T = TypeVar("T")
SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 0.5


async def put_beside_output(context: ToolContext, operation: Callable[..., Awaitable[T]], **more: Any) -> T:
    """Do an operation that puts files beside the family's saved output, or raise WorkspaceError."""
    workspace, is_full = context.workspace, context.session.permission_level == Permission.FULL
    family = await context.journal.write(lambda tx, session: tx.root(session).uid)
    arguments = {
        "family": family,
        "sandboxed": not is_full and workspace.has_sandbox(context.briefing),
        **more,
    }
    if not workspace.is_remote:
        return await workspace.perform("", operation, **arguments)
    errand = await context.journal.write(runner.send_errand, operation.__name__, arguments)
    return runner.result_of(await _answer_to(context, errand.pk))


async def _answer_to(context: ToolContext, errand: int) -> Json:
    calls, reader = RunnerCall.objects.filter(pk=errand), context.services.reader
    deadline, pause = time.monotonic() + runner.ANSWERED_WITHIN, SHORTEST_PAUSE

    def remove(tx: Tx) -> None:
        calls.delete()

    try:
        while (answer := await reader.run(calls.values_list("answer", flat=True).first)) is None:
            if time.monotonic() > deadline:
                raise WorkspaceError("The user's runner did not answer.")
            await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE))
        return answer
    finally:
        context.journal.write_without_claim(remove)
