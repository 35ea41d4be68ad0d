"""Landing only work that passes a check, with one run for all the copies that wait for the same one.

Whoever has the turn merges the waiting work into a scratch copy, and runs the command there. If it passes,
all of that lands at once. If it fails, each half is tried by itself.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.sandbox.process_files import stop_processes_in
from sessions_app.workspace.tracking.commands import CUT_SHORT
from sessions_app.workspace.tracking.workspace import Workspace
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome, outcome

from . import closing
from .check_queue import CheckQueue, CheckTicket
from .running import copy_of, in_thread
from .trials import Trial

POLL_SECONDS = 0.1
MOST_RUNS_ON_A_CHANGING_WORKSPACE = 3
PASSED_EARLIER = outcome("It passed, and the work was merged.") | {"exit_code": 0}
UNSETTLED = (
    "The command passed, but nothing was merged, as the workspace changed during each of its runs. "
    "Your work may need no mending."
)

RunCommand = Callable[[Folder, int], Awaitable[Outcome]]  # in this folder, for the nth time in this call


class Check:
    def __init__(self, workspace: Workspace, ticket: CheckTicket, run: RunCommand) -> None:
        self._workspace, self._ticket, self._run = workspace, ticket, run
        self._queue, self._copy = CheckQueue(workspace.home), copy_of(workspace, ticket.copy)
        self._runs = 0

    async def finish(self, *, lands: bool) -> Outcome:
        """Give the command's outcome on the work as merged. It is not run again after a crash."""
        queue, ticket = self._queue, self._ticket
        if queue.has_run(ticket):
            has_landed = await in_thread(self._workspace, self._has_landed)
            return queue.verdict(ticket) or (
                PASSED_EARLIER if has_landed else outcome(CUT_SHORT, failed=True)
            )
        await stop_processes_in(self._workspace.home, ticket.copy)
        if not lands:
            await self._try([ticket], lands=False)
        with queue.wait_with(ticket):
            while not (verdict := queue.verdict(ticket)):
                with queue.turn() as has_turn:
                    # A leader that died may have landed this work, and not lived to give the verdict.
                    if (
                        has_turn
                        and queue.has_run(ticket)
                        and await in_thread(self._workspace, self._has_landed)
                    ):
                        return queue.verdict(ticket) or PASSED_EARLIER
                    if has_turn:
                        # Its own goes last, as a caller that had its verdict would keep its parent waiting.
                        await self._settle([*queue.sharing_a_run_with(ticket), ticket])
                        continue
                await asyncio.sleep(POLL_SECONDS)
        return verdict

    def _has_landed(self) -> bool:
        return closing.was_merged(self._copy, self._ticket.merge_key, self._ticket.author)

    async def _settle(self, tickets: list[CheckTicket]) -> None:
        for _ in range(MOST_RUNS_ON_A_CHANGING_WORKSPACE):
            if not (tickets := list(filter(self._queue.is_waiting, tickets))):
                return
            undecided, has_failed = await self._try(tickets, lands=True)
            if has_failed:
                await self._settle(undecided[: len(undecided) // 2])
                await self._settle(undecided[len(undecided) // 2 :])
                return
            tickets = undecided
        for ticket in filter(self._queue.is_waiting, tickets):
            self._queue.give_verdict(ticket, outcome(UNSETTLED, failed=True))

    async def _try(self, tickets: list[CheckTicket], *, lands: bool) -> tuple[list[CheckTicket], bool]:
        """Run the check once. Gives those in the run that have no verdict yet, and whether the run failed."""
        queue, trial, step = self._queue, Trial(self._copy), partial(in_thread, self._workspace)
        try:
            await step(lambda: trial.build(tickets))
            for ticket, cause in trial.refusals.items():
                queue.give_verdict(ticket, outcome(f"The check was not run. {cause}", failed=True))
            if not (entered := [entrant.ticket for entrant in trial.entrants]):
                return [], False
            for ticket in entered:
                queue.note_run(ticket)
            self._runs += 1
            result = await self._run(trial.folder, self._runs) | {"changes": []}
            if result.get("exit_code") == 0 and lands:
                try:
                    if not await step(lambda: trial.land(queue.is_waiting)):
                        return entered, False
                except WorkspaceError as error:
                    result = outcome(
                        f"The check passed, but the work could not be merged: {error}", failed=True
                    )
            if result.get("exit_code") != 0 and len(entered) > 1:
                return entered, True
            for ticket in entered:
                queue.give_verdict(ticket, result)
            return [], False
        finally:
            await asyncio.shield(step(trial.close))
