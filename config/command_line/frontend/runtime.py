"""The event loop of a front end, with its worker if it has one, its embedded Redis and its signals."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from functools import partial
from typing import Any, ParamSpec, TypeVar

import uvloop
from django.conf import settings
from django.contrib.auth.models import User
from redis import RedisError

from config.processes import startup
from config.processes.child import Child
from config.processes.supervisor import stop_signals
from sessions_app.actions import leases, ties
from sessions_app.models import Session
from sessions_app.store.database import Database
from sessions_app.store.layer import redis
from sessions_app.store.outbox import QUEUES, queue

from .launch import server_is_running

P = ParamSpec("P")
T = TypeVar("T")
TEND_SECONDS = 0.25
TIDY_SECONDS = 5


class Runtime:
    def __init__(self, user: User, children: Sequence[Child], *, hands_over: bool) -> None:
        self.user = user
        self.worker_name: str | None = settings.TIED_WORKER  # None if the server's workers are used
        self.stop_signal = 0
        self.stopping = asyncio.Event()
        self.before_abrupt_exit: Callable[[], None] = lambda: None
        self._children, self._hands_over = children, hands_over
        self._database, self._slow_database = Database("terminal"), Database("command")
        self._stopped_at = 0.0

    def run(self, main: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `main` beside the worker. It should return soon after `stopping` is set."""
        if self.worker_name:
            with startup.loading():
                import sessions_app.jobs.worker  # noqa: F401
                from sessions_app.workspace.operations.surveying import warm_up
            warm_up()
        for child in self._children:
            child.tend(0)
        startup.require_redis()
        if self.worker_name:
            leases.beat(self.worker_name)  # first, so that no session is tied to a worker with no lease
        return uvloop.run(self._run(main))

    async def call(self, function: Callable[P, T], *args: P.args, **keywords: P.kwargs) -> T:
        """Run a short function that uses the database."""
        return await self._database.run(partial(function, *args, **keywords))

    async def call_slow(self, function: Callable[P, T], *args: P.args, **keywords: P.kwargs) -> T:
        """Run a function that may wait for a workspace or a forge, and must not hold up a cancel."""
        return await self._slow_database.run(partial(function, *args, **keywords))

    def take_up(self, session: Session, unattended: bool = False) -> bool:
        """Prepare to give a session work. False if another process is at work on it, and will do that too."""
        has_server = session.is_active and server_is_running()
        return ties.take_up(session, has_server=has_server, unattended=unattended)

    async def wait_for_loose_ends(self) -> None:
        assert self.worker_name
        deadline = time.monotonic() + TIDY_SECONDS
        while await self.call(ties.has_loose_ends, self.worker_name):
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(0.05)

    async def _run(self, main: Callable[[], Coroutine[Any, Any, T]]) -> T:
        for number in stop_signals():
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt, number)
        tending = asyncio.create_task(self._tend_children())
        try:
            async with self._own_worker() as duties:
                working = asyncio.create_task(main())
                first, _ = await asyncio.wait([working, tending, *duties], return_when="FIRST_COMPLETED")
                working.cancel()
                for task in first:
                    task.result()  # the others end early only by raising
                return working.result()
        finally:
            tending.cancel()
            self._database.close()
            self._slow_database.close()

    @contextlib.asynccontextmanager
    async def _own_worker(self) -> AsyncIterator[list[asyncio.Task[None]]]:
        if not self.worker_name:
            yield []
            return
        from sessions_app.jobs.worker import new_worker

        done = asyncio.Event()
        worker = asyncio.create_task(new_worker(self.worker_name).serve(done))
        try:
            yield [worker]
        finally:
            if self._hands_over and await self.call(server_is_running):  # it was started meanwhile
                await self.call(ties.hand_to_server, self.worker_name)
            elif not worker.done():
                await self.call(ties.cancel_all, self.worker_name)
                await self.wait_for_loose_ends()
            done.set()
            await worker
            with contextlib.suppress(RedisError):
                keys = [queue(name).key for name in QUEUES]
                redis().delete(*keys)
                redis().srem(queue(QUEUES[0]).redis_queues_keys, *keys)

    async def _tend_children(self) -> None:
        while True:
            await asyncio.sleep(TEND_SECONDS)
            for child in self._children:
                child.tend(TEND_SECONDS)

    def _interrupt(self, number: int) -> None:
        # A second Ctrl-C leaves at once, but not so soon that the first has had no time to cancel the task.
        if self.stop_signal == number == signal.SIGINT and time.monotonic() > self._stopped_at + 1:
            self.before_abrupt_exit()
            os._exit(128 + number)
        self.stop_signal, self._stopped_at = number, self._stopped_at or time.monotonic()
        self.stopping.set()
