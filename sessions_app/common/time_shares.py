"""Shares one process's time between the users whose work it does.

A process has one interpreter, so a user who keeps it busy slows everyone's every step. Each user earns
processor time at a fixed rate. One who has spent more waits, but only while a user who has not is at work.
"""

import asyncio
import contextvars
import time
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T")
SHARE = 1 / 6  # of the time, which each user earns
MOST_SAVED, MOST_OWED = 0.15, 0.1  # seconds
STEP_SECONDS = 0.0005  # charged for a step's work on the event loop, which is not measured
AT_WORK_SECONDS = 1  # after a user's last step


class TimeShare:
    """One user's account of processor time, on one event loop."""

    def __init__(self, user: Hashable, light_users: dict[Hashable, float]) -> None:
        """`light_users` is common to all shares. It has when each user last worked with time to spare."""
        self._user, self._light_users = user, light_users
        self._balance, self._counted_at = MOST_SAVED, time.monotonic()
        self._queue, self._way_to_queue = asyncio.Lock(), asyncio.Lock()
        self.turn = asyncio.Lock()  # held by the user's step that runs on a thread

    def charge(self, seconds: float) -> None:
        """Any thread may call this. Two at once can lose a charge, which does no harm."""
        now = time.monotonic()
        earned = min(self._balance + SHARE * (now - self._counted_at), MOST_SAVED)
        self._balance, self._counted_at = max(earned - seconds, -MOST_OWED), now
        # Strangers, such as health probes, wait for users, but no user waits for them.
        if self._balance > MOST_SAVED / 2 and self._user is not None:
            self._light_users[self._user] = now

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Return `function(*args)`, and charge for the processor time that it takes on this thread."""
        began = time.thread_time()
        try:
            return function(*args)
        finally:
            self.charge(time.thread_time() - began)

    async def wait_for_time(self, *, urgent: bool = True) -> None:
        """Call this before a step, where the user's work may stand still.

        Steps that are not urgent, such as a thousand subagents', join the queue one at a time.
        """
        async with nullcontext() if urgent else self._way_to_queue, self._queue:
            self.charge(STEP_SECONDS)
            if self._balance < 0 and self.is_beside_light_user():
                await asyncio.sleep(-self._balance / SHARE)

    def is_beside_light_user(self) -> bool:
        for user, at in list(self._light_users.items()):
            if at < self._counted_at - AT_WORK_SECONDS:
                del self._light_users[user]
        return len(self._light_users) > (self._user in self._light_users)


class TimeShares(dict[Hashable, TimeShare]):
    """The shares of one event loop, by user."""

    def __init__(self) -> None:
        self._light_users: dict[Hashable, float] = {}

    def __missing__(self, user: Hashable) -> TimeShare:
        return self.setdefault(user, TimeShare(user, self._light_users))


_current: contextvars.ContextVar[TimeShare] = contextvars.ContextVar("time share")


def spend_from(share: TimeShare) -> None:
    """Charge the current task's steps to this share, with those of the tasks that it starts."""
    _current.set(share)


def current_share() -> TimeShare:
    """The share of the user for whom this task works, or else one that nothing else draws on."""
    return _current.get(None) or TimeShares()[None]
