"""The commands that one worker or runner has going, and what it reports of them to the database.

The database says which should be running. A host polls it for that, and so hears of a cancel, a deletion or a
user's message whichever process took it.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sessions_app.workspace.types.changes import Change
from sessions_app.workspace.types.outcomes import CommandOrder, CommandReport, LiveOutput

from .output import as_text, without_cut_ending

REPORT_SECONDS = 0.5
LIVE_SECONDS = 0.1
MOST_LIVE_BYTES = 64_000  # in that time; what came before them is skipped
LIVE_TAIL = 4000  # characters that are sent again each time, for someone who has only begun to watch
SKIPPED = "\n[...]\n"
LONG_SECONDS = 3  # a user's message waits this long for a command, as most end by then

SendOutput = Callable[[LiveOutput], None]


class RunningCall:
    """One call of a COMMAND tool, and then the background process that it may have become."""

    def __init__(self, key: str = "", send: SendOutput = lambda output: None) -> None:
        self.key, self.began = key, time.monotonic()
        self.interrupted = asyncio.Event()  # the user has written, so the call must return
        self.process: asyncio.Task | None = None  # once it is in the background
        self.stop_cause = ""
        self.ending = ""
        self._changes: dict[str, Change] = {}  # not yet reported, by path
        self.report_now: Callable[[], None] = lambda: None
        self._send = send
        self._unsent, self._has_skipped = b"", False
        self._tail, self._length, self._reported_length = "", 0, 0
        self._timer: asyncio.TimerHandle | None = None

    def show(self, output: bytes) -> None:
        self._has_skipped |= len(self._unsent) + len(output) > MOST_LIVE_BYTES
        self._unsent = (self._unsent + output)[-MOST_LIVE_BYTES:]
        self._timer = self._timer or asyncio.get_running_loop().call_later(LIVE_SECONDS, self.send_output)

    def send_output(self) -> None:
        """Send what is new, after the end of what was sent before."""
        if self._timer:
            self._timer.cancel()
        ready = without_cut_ending(self._unsent)
        new = SKIPPED * self._has_skipped + as_text(ready)
        self._unsent, self._has_skipped, self._timer = self._unsent[len(ready) :], False, None
        if text := self._tail + new:
            self._length += len(new)
            self._tail = text[-LIVE_TAIL:]
            self._send(LiveOutput(key=self.key, offset=self._length - len(text), text=text))

    def add_changes(self, changes: list[Change]) -> None:
        if changes:
            self._changes |= {change["path"]: change for change in changes}
            self.report_now()

    def end(self, ending: str, changes: list[Change]) -> None:
        self.ending = ending
        self.add_changes(changes)
        self.send_output()
        self.report_now()

    def take_report(self) -> CommandReport | None:
        if not (self.ending or self._changes or self._length > self._reported_length):
            return None
        changes, self._changes, self._reported_length = list(self._changes.values()), {}, self._length
        return CommandReport(key=self.key, last_output=self._tail, ending=self.ending, changes=changes)


_current: ContextVar[RunningCall] = ContextVar("running call")


def current_call() -> RunningCall:
    """The call that the host is attending, or else one that nobody watches."""
    return _current.get(None) or RunningCall()


class RunningCalls:
    def __init__(self) -> None:
        self.calls: dict[str, RunningCall] = {}
        self.report_due = asyncio.Event()  # an ending or a change should be saved at once

    @contextmanager
    def attend(self, key: str, send: SendOutput) -> Iterator[None]:
        """Watch the tool that is called within this block, and afterwards any process that it leaves."""
        call = self.calls[key] = RunningCall(key, send)
        call.report_now = self.report_due.set
        token = _current.set(call)
        try:
            yield
        finally:
            _current.reset(token)
            call.send_output()
            if not call.process:
                self.calls.pop(key, None)

    def take_reports(self) -> list[CommandReport]:
        """What is new. A process that has ended is reported once, and forgotten."""
        self.report_due.clear()
        reports = []
        for call in list(self.calls.values()):
            call.send_output()
            if report := call.take_report():
                reports.append(report)
            if call.ending:
                del self.calls[call.key]
        return reports

    def obey(self, asked_about: list[str], orders: list[CommandOrder]) -> None:
        """Stop the processes that have no order to go on, and interrupt the calls that a message awaits."""
        by_key = {order["key"]: order for order in orders}
        for call in filter(None, map(self.calls.get, asked_about)):
            if not (order := by_key.get(call.key)):
                call.stop_cause = "Retinue was told to stop it" if call.process else ""
            elif order["message_waits"] and time.monotonic() - call.began > LONG_SECONDS:
                call.interrupted.set()

    async def stop_processes(self, cause: str) -> None:
        if processes := [call.process for call in self.calls.values() if call.process]:
            for call in self.calls.values():
                call.stop_cause = cause if call.process else ""
            await asyncio.wait(processes)
