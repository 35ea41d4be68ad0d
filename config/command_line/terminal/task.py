"""One task, followed from the terminal to its end."""

import asyncio
import contextlib
import json
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import Any

import uvloop
from redis import RedisError

from config.command_line.commands.accounts import first_admin
from config.environment import SetupError
from config.processes import startup
from config.processes.child import Child
from config.processes.supervisor import stop_signals
from sessions_app.actions import approvals, leases, requests
from sessions_app.common.errors import Conflict, Rejected
from sessions_app.common.terminal_text import inert
from sessions_app.jobs.worker import new_worker
from sessions_app.models import Phase, Session
from sessions_app.resources import catalog
from sessions_app.store.database import Database
from sessions_app.store.layer import redis
from sessions_app.store.outbox import QUEUES, queue
from sessions_app.workspace.operations.surveying import warm_up

from . import task_state
from .denials import find_denials
from .progress import Progress
from .questions import Questions

POLL_SECONDS = 0.1
TIDY_SECONDS = 5
EXIT_BLOCKED = 3
CANNOT_PAUSE = "A task cannot be paused. Ctrl-C cancels it."


class Task:
    def __init__(self, worker_name: str, children: Sequence[Child], **request: Any) -> None:
        self.worker_name, self.children, self.request = worker_name, children, request
        self.database = Database("terminal")
        self.stop_signal, self.stopped_at = 0, 0.0
        self.progress = Progress()
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            from .live import LiveProgress

            self.progress = LiveProgress()

    def run(self, as_json: bool) -> int:
        try:
            catalog.endpoint_for(self.request["model"] or catalog.default_model())
            self.user = first_admin()
            warm_up()
            for child in self.children:
                child.tend(0)
            startup.require_redis()
            leases.beat(self.worker_name)  # first, so that the task is never without a lease
            session = uvloop.run(self._carry_out())
        except Rejected as error:
            raise SetupError(str(error)) from None
        except Session.DoesNotExist:
            raise SetupError("The session was deleted.") from None
        denials = find_denials(session)
        for line in denials.report():
            self.progress.say(line)
        self.progress.finish(session)
        if as_json:
            print(json.dumps(task_state.as_json(session, denials), indent=2))
        elif (answer := task_state.answer(session)) is not None:
            sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
            print(inert(answer))
        if self.stop_signal:
            return 128 + self.stop_signal
        if session.phase != Phase.COMPLETED:
            return 1
        return EXIT_BLOCKED if denials.blocked_the_task else 0

    async def _carry_out(self) -> Session:
        for number in stop_signals():
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt, number)
        # A stopped process could keep the database locked, and would lose its lease.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTSTP, self.progress.say, CANNOT_PAUSE)
        done = asyncio.Event()
        worker = asyncio.create_task(new_worker(self.worker_name).serve(done))
        following = asyncio.create_task(self._follow())
        try:
            await asyncio.wait([worker, following], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.progress.clear()
            done.set()
            await worker
            self.database.close()
            with contextlib.suppress(RedisError):
                keys = [queue(name).key for name in QUEUES]
                redis().delete(*keys)
                redis().srem(queue(QUEUES[0]).redis_queues_keys, *keys)
        return following.result()

    def _interrupt(self, number: int) -> None:
        # A second Ctrl-C leaves at once, but not so soon that the first has had no time to cancel the task.
        if self.stop_signal == number == signal.SIGINT and time.monotonic() > self.stopped_at + 1:
            self.progress.clear()
            os._exit(128 + number)
        self.stop_signal, self.stopped_at = number, self.stopped_at or time.monotonic()

    async def _follow(self) -> Session:
        session = await self.database.run(lambda: requests.create_session(self.user, **self.request))
        questions, shown_seq = Questions(self.progress), 0
        while session.is_active:
            await self._pause()
            if self.stop_signal:
                await self.database.run(requests.cancel, session)
            state = await self.database.run(task_state.take, session.pk, shown_seq)
            session = state.session
            if not questions.open:
                self.progress.show(state)
                shown_seq = session.seq
            for approval, *decision in questions.answers(state.approvals):
                with contextlib.suppress(Conflict):  # it was answered in the browser
                    await self.database.run(approvals.decide, approval, self.user, *decision)
        deadline = time.monotonic() + TIDY_SECONDS
        while time.monotonic() < deadline and await self.database.run(task_state.has_loose_ends, session.pk):
            await self._pause()
        return session

    async def _pause(self) -> None:
        await asyncio.sleep(POLL_SECONDS)
        for child in self.children:
            child.tend(POLL_SECONDS)
