"""The threads that set commands up and clear up after them. Each user has their own."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")
MOST_THREADS = 16


class CommandThreads:
    """One user's threads, which end when no command holds this any more."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(MOST_THREADS, "command")
        # Setting up is all computing, so more at once would only take the processors from other users.
        self._setting_up = asyncio.Semaphore(os.cpu_count() or 1)

    async def run(self, function: Callable[[], T]) -> T:
        """Run it to its end even if the caller is cancelled meanwhile, so that nothing is left half done."""
        done = asyncio.get_running_loop().run_in_executor(self._pool, function)
        try:
            return await asyncio.shield(done)
        except asyncio.CancelledError:
            await asyncio.wait([done])
            raise

    async def set_up(self, function: Callable[[], T]) -> T:
        """Like `run`, once few enough of the user's other commands are being set up."""
        async with self._setting_up:
            return await self.run(function)


_by_user: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, int], CommandThreads] = WeakValueDictionary()


def threads_of(user_id: int) -> CommandThreads:
    key = asyncio.get_running_loop(), user_id
    return _by_user.get(key) or _by_user.setdefault(key, CommandThreads())
