"""One task, followed from the terminal to its end."""

import asyncio
import contextlib
import json
import os
import signal
import sys

from django.utils import timezone

from config.command_line.frontend.follower import Follower, Update
from config.command_line.frontend.runtime import Runtime
from sessions_app.actions import approvals, requests
from sessions_app.common.errors import Conflict
from sessions_app.common.terminal_text import inert
from sessions_app.models import Phase, Session

from . import task_result
from .denials import find_denials
from .progress import Progress
from .questions import Questions
from .task_start import TaskStart

EXIT_BLOCKED = 3
CANNOT_PAUSE = "A task cannot be paused. Ctrl-C cancels it."


class Task:
    def __init__(self, runtime: Runtime, start: TaskStart, output: str) -> None:
        self._runtime, self._start, self._output = runtime, start, output
        self._began = timezone.now()
        self._progress = Progress(self._began)
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            from .live import LiveProgress

            self._progress = LiveProgress(self._began)
        runtime.before_abrupt_exit = self._progress.clear

    def run(self) -> int:
        session = self._runtime.run(self._carry_out)
        denials = find_denials(session, self._began)
        for line in denials.report():
            self._progress.say(line)
        self._progress.finish(session)
        answer = task_result.answer_of(session, self._start)
        if self._output == "json":
            print(json.dumps(task_result.as_json(session, answer, denials), indent=2))
        elif self._output == "text" and answer is not None:
            sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
            print(inert(answer))
        if self._runtime.stop_signal:
            return 128 + self._runtime.stop_signal
        if session.phase != Phase.COMPLETED:
            return 1
        return EXIT_BLOCKED if denials.blocked_the_task else 0

    async def _carry_out(self) -> Session:
        # A stopped process could keep the database locked, and would lose its lease.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTSTP, self._progress.say, CANNOT_PAUSE)
        session = await self._runtime.call(self._start.open_session)
        follower = Follower(session, whole_family=self._output == "frames")
        async with follower.following():
            await self._runtime.call(self._start.give_task, session)
            cancelling = asyncio.create_task(self._cancel_when_stopped(session))
            try:
                return await self._follow(follower)
            finally:
                cancelling.cancel()
                self._progress.clear()

    async def _cancel_when_stopped(self, session: Session) -> None:
        await self._runtime.stopping.wait()
        await self._runtime.call(requests.cancel, session)

    async def _follow(self, follower: Follower) -> Session:
        questions, updates = Questions(self._progress, follower.wake), follower.updates()
        while (update := await anext(updates)).session.is_active:
            await self._show(update)
            for approval, approve, remember, reason in questions.answers(update.questions):
                with contextlib.suppress(Conflict):  # it was answered in the browser
                    await self._runtime.call(
                        approvals.decide, approval, self._runtime.user, approve, remember, reason
                    )
        questions.answers([])
        await self._show(update)
        await self._runtime.wait_for_loose_ends()  # what was stopped may still have files to report
        follower.wake()
        await self._show(await anext(updates))
        return update.session

    async def _show(self, update: Update) -> None:
        self._progress.show(update)
        if self._output == "frames" and update.frames:
            lines = "".join(json.dumps(frame, separators=(",", ":")) + "\n" for frame in update.frames)
            await asyncio.to_thread(
                print, lines, end="", flush=True
            )  # a slow reader must not stall the worker
