"""A runner's commands and background processes, which it keeps in step with the server's rows."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, asynccontextmanager, suppress

from sessions_app.common.strings import Json
from sessions_app.workspace.sandbox.limits import idle_seconds
from sessions_app.workspace.sandbox.running_calls import REPORT_SECONDS, RunningCalls
from sessions_app.workspace.types.outcomes import LOST, CommandOrder, CommandReport, LiveOutput

from .presence import Presence

Send = Callable[[Json], Awaitable[None]]
MOST_UNSENT, MOST_ENDINGS = 100, 1000
LAST_REPORT_SECONDS = 3


class RunnerCommands:
    def __init__(self, presence: Presence) -> None:
        self._presence = presence
        self._running = RunningCalls()
        self._output: deque[LiveOutput] = deque(maxlen=MOST_UNSENT)  # a slow link loses the oldest
        self._has_output = asyncio.Event()
        self._endings: dict[str, str] = {}  # by key, in case a report is lost with its connection
        self._owed: list[CommandReport] = []
        self._giving_up: asyncio.Task[None] | None = None

    def attend(self, key: str) -> AbstractContextManager[None]:
        return self._running.attend(key, self._add_output)

    @asynccontextmanager
    async def connected(self, send: Send) -> AsyncIterator[None]:
        """Send output and reports for as long as the block lasts. A cancel kills the processes."""
        if self._giving_up:
            self._giving_up.cancel()
        tasks = [
            asyncio.create_task(keep(send)) for keep in (self._keep_sending_output, self._keep_reporting)
        ]
        try:
            yield
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                async with asyncio.timeout(LAST_REPORT_SECONDS):
                    await self.stop()
                    await self._report(send)
            raise
        finally:
            for task in tasks:
                task.cancel()
        self._giving_up = asyncio.create_task(self._stop_later())

    def obey(self, orders: list[CommandOrder]) -> None:
        """Act on the server's list, and answer for the processes in it that no runner here has any more."""
        self._running.obey(list(self._running.calls), orders)
        for order in orders:
            key = order["key"]
            if (
                order["in_background"]
                and key not in self._running.calls
                and not self._presence.is_another(order["host"])
            ):
                self._owed.append(
                    CommandReport(key=key, last_output="", ending=self._endings.get(key, LOST), changes=[])
                )
                self._running.report_due.set()

    async def stop(self) -> None:
        await self._running.stop_processes("the runner on the user's computer was stopped")

    async def _stop_later(self) -> None:
        await asyncio.sleep(idle_seconds())
        await self._running.stop_processes("the runner could not reach the server")

    def _add_output(self, output: LiveOutput) -> None:
        self._output.append(output)
        self._has_output.set()

    async def flush_output(self, send: Send) -> None:
        self._has_output.clear()
        while self._output:
            await send({"type": "output", **self._output.popleft()})

    async def _keep_sending_output(self, send: Send) -> None:
        while await self._has_output.wait():
            await self.flush_output(send)

    async def _keep_reporting(self, send: Send) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(REPORT_SECONDS):
                    await self._running.report_due.wait()
            await self._report(send)

    async def _report(self, send: Send) -> None:
        reports, self._owed = [*self._running.take_reports(), *self._owed], []
        self._endings |= {report["key"]: report["ending"] for report in reports if report["ending"]}
        while len(self._endings) > MOST_ENDINGS:
            del self._endings[next(iter(self._endings))]
        for report in reports:
            await send({"type": "report", **report})
