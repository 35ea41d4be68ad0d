"""Runs the blocking steps of a user's work on threads that no other user needs.

All threads share the interpreter's lock, and the event loop gets only its share of that. So one user's steps
take turns. A step that waits, for a lock or a hung program, gives up its turn and keeps its thread.
"""

import asyncio
import contextvars
import sys
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")
LONGEST_TURN_SECONDS = 0.01


class _UserThreads:
    """One user's threads, which end when no task has this in its context any more."""

    def __init__(self) -> None:
        # A step may wait for another, so a limit here could deadlock. Each kind of step has its own limit.
        self.pool = ThreadPoolExecutor(sys.maxsize, "user")
        self.turn = asyncio.Lock()


_by_user: WeakValueDictionary[Hashable, _UserThreads] = WeakValueDictionary()
_current: contextvars.ContextVar[_UserThreads] = contextvars.ContextVar("user's threads")


def work_for(user: Hashable) -> None:
    """Count the current task's steps as this user's, with those of the tasks that it starts."""
    key = asyncio.get_running_loop(), user
    _current.set(_by_user.get(key) or _by_user.setdefault(key, _UserThreads()))


async def on_user_thread(function: Callable[..., T], *args: Any) -> T:
    """Return `function(*args)`. If the caller is cancelled, a function that has begun goes on alone."""
    threads = _current.get(None) or _UserThreads()
    async with threads.turn:
        step = threads.pool.submit(contextvars.copy_context().run, function, *args)
        done = asyncio.wrap_future(step)
        try:
            await asyncio.wait([done], timeout=LONGEST_TURN_SECONDS)
        except asyncio.CancelledError:
            done.cancel()
            raise
    return await done


async def finish_on_user_thread(function: Callable[[], T]) -> T:
    """Like `on_user_thread`, but a cancel takes effect only when the function has run to its end."""
    step = asyncio.create_task(on_user_thread(function))
    try:
        return await asyncio.shield(step)
    except asyncio.CancelledError:
        while not step.done():
            with suppress(asyncio.CancelledError, Exception):  # another cancel, or the function's own error
                await asyncio.shield(step)
        raise
