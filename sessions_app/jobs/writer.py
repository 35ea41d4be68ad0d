"""Commits the actions of all of a worker's runs, in groups."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sessions_app.common.errors import Superseded
from sessions_app.common.time_shares import TimeShare, current_share
from sessions_app.store.database import Database
from sessions_app.store.outbox import Outbox
from sessions_app.store.tx import Tx, transact

T = TypeVar("T")
LARGEST_GROUP = 24  # a main session's write may have to wait for one


@dataclass(slots=True)
class Write:
    locks: Sequence[int]
    action: Callable[[Tx], Any]
    done: asyncio.Future[Any]
    share: TimeShare


class Writer:
    def __init__(
        self,
        send: Callable[[Outbox], None],
        pause: Callable[[], float],
        finish: Callable[[Tx], Callable[[], None]],
    ) -> None:
        """Set up the writer. `pause` gives the seconds for which a group may gather.

        `finish` ends each transaction, and returns what to do on the event loop once that has committed.
        """
        self._send, self._pause, self._finish = send, pause, finish
        self._database = Database("writer")
        self._urgent: list[Write] = []
        self._waiting: list[Write] = []
        self._arrived = asyncio.Event()

    def submit(self, locks: Sequence[int], action: Callable[[Tx], T], urgent: bool) -> asyncio.Future[T]:
        """Queue an action. It may run more than once, in fresh transactions, and commits at most once."""
        write = Write(locks, action, asyncio.get_running_loop().create_future(), current_share())
        (self._urgent if urgent else self._waiting).append(write)
        self._arrived.set()
        return write.done

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    async def run(self) -> None:
        went_alone = False
        try:
            while True:
                await self._arrived.wait()
                if not self._urgent and len(self._waiting) < LARGEST_GROUP and (seconds := self._pause()):
                    await asyncio.sleep(seconds)
                # Urgent writes go alone, but not twice running, which could starve the rest.
                went_alone = bool(self._urgent) and not went_alone
                others = 0 if went_alone else LARGEST_GROUP
                group = self._urgent + self._waiting[:others]
                self._urgent, self._waiting = [], self._waiting[others:]
                if not self._waiting:
                    self._arrived.clear()
                await self._save(group)
        finally:
            self._database.close()

    async def _save(self, group: list[Write]) -> None:
        try:
            results, committed = await self._database.run(self._commit, group)
        except Exception as error:
            if len(group) == 1:
                _deliver_result(group[0], error)
                return
            for write in group:  # one faulty action must not fail the others
                await self._save([write])
            return
        committed()
        for write, result in zip(group, results, strict=True):
            _deliver_result(write, result)

    def _commit(self, group: list[Write]) -> tuple[list[Any], Callable[[], None]]:
        results: list[Any] = []
        began = time.thread_time()
        with transact(*{pk for write in group for pk in write.locks}, send=self._send) as tx:
            for write in group:
                try:
                    results.append(write.action(tx))
                except Superseded as error:
                    results.append(error)
            committed = self._finish(tx)
        seconds_each = (time.thread_time() - began) / len(group)
        for write in group:
            write.share.charge(seconds_each)
        return results, committed


def _deliver_result(write: Write, result: Any) -> None:
    if not write.done.cancelled():
        (write.done.set_exception if isinstance(result, Exception) else write.done.set_result)(result)
