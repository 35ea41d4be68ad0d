"""Shares one process's time between the users whose work it does.

A process has one interpreter, so a user who keeps it busy slows everyone's every step. Each user earns
processor time at a fixed rate. One who has spent more waits, but only while a user who has not is at work.
"""

import asyncio
import contextvars
import sys
import time
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary, WeakValueDictionary

SHARE = 0.25  # of the time, which each user earns
MOST_SAVED, MOST_OWED = 0.05, 0.1  # seconds
STEP_SECONDS = 0.0005  # charged for a step's work on the event loop, which is not measured
AT_WORK_SECONDS = 1  # after a user's last step


class TimeShare:
    """One user's time and threads. It lasts while some task has it in its context."""

    def __init__(self, user: Hashable, light_users: dict[Hashable, float]) -> None:
        """`light_users` is common to all shares. It has when each user last worked with time to spare."""
        self._user, self._light_users = user, light_users
        self._balance, self._counted_at = MOST_SAVED, time.monotonic()
        self._queue = asyncio.Lock()
        self.turn = asyncio.Lock()  # for the threads
        # A step may wait for another, so a limit here could deadlock. Each kind of step has its own limit.
        self.threads = ThreadPoolExecutor(sys.maxsize, "user")

    def charge(self, seconds: float) -> None:
        """Any thread may call this. Two at once can lose a charge, which does no harm."""
        now = time.monotonic()
        earned = min(self._balance + SHARE * (now - self._counted_at), MOST_SAVED)
        self._balance, self._counted_at = max(earned - seconds, -MOST_OWED), now
        if self._balance > MOST_SAVED / 2:
            self._light_users[self._user] = now

    async def wait_for_time(self) -> None:
        """Call this before a step, where the user's work may stand still."""
        async with self._queue:
            self.charge(STEP_SECONDS)
            if self._balance < 0 and self._holds_up_another():
                await asyncio.sleep(-self._balance / SHARE)

    def _holds_up_another(self) -> bool:
        for user, at in list(self._light_users.items()):
            if user == self._user or at < self._counted_at - AT_WORK_SECONDS:
                del self._light_users[user]
        return bool(self._light_users)


_shares: WeakValueDictionary[Hashable, TimeShare] = WeakValueDictionary()
_light_users: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[Hashable, float]] = WeakKeyDictionary()
_current: contextvars.ContextVar[TimeShare] = contextvars.ContextVar("time share")


def work_for(user: Hashable) -> None:
    """Count the current task's steps as this user's, with those of the tasks that it starts."""
    loop = asyncio.get_running_loop()
    if not (share := _shares.get((loop, user))):
        share = _shares[loop, user] = TimeShare(user, _light_users.setdefault(loop, {}))
    _current.set(share)


def current_share() -> TimeShare:
    """The share of the user for whom this task works, or else one that nothing else draws on."""
    return _current.get(None) or TimeShare(None, {})
