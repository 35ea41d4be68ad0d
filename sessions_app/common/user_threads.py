"""Runs the blocking steps of a user's work on threads, for which no user waits behind another.

All threads share the interpreter's lock, and the event loop gets only its share of that. So one user's steps
take turns. A step that waits, for a lock or a hung program, gives up its turn and keeps its thread.
"""

import asyncio
import contextvars
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from .time_shares import current_share

T = TypeVar("T")
# Short turns let a user's steps overlap, and long ones leave more of the processors to others.
TURN_SECONDS, TURN_SECONDS_BESIDE_OTHERS = 0.01, 0.05

# A step may wait for another, so a limit here could deadlock. Each kind of step has a limit of its own.
_threads = ThreadPoolExecutor(sys.maxsize, "user")


async def on_user_thread(function: Callable[..., T], *args: Any) -> T:
    """Return `function(*args)`. If the caller is cancelled, a function that has begun goes on alone."""
    share, loop = current_share(), asyncio.get_running_loop()
    async with share.turn:
        await share.wait_for_time()
        done = loop.run_in_executor(_threads, contextvars.copy_context().run, share.call, function, *args)
        try:
            await asyncio.wait(
                [done], timeout=TURN_SECONDS_BESIDE_OTHERS if share.is_beside_light_user() else TURN_SECONDS
            )
        except asyncio.CancelledError:
            done.cancel()
            raise
    return await done


async def finish_on_user_thread(function: Callable[[], T], *, may_skip: bool = False) -> T:
    """Call the function, and let a cancel take effect only when it has run to its end.

    With `may_skip`, a cancel that comes before it has begun takes effect at once, and it is never called.
    """
    beginning: Future[None] = Future()  # the thread and a cancel race for this, and only one can win

    def run() -> T:
        if not beginning.set_running_or_notify_cancel():
            raise asyncio.CancelledError
        return function()

    step = asyncio.create_task(on_user_thread(run))
    try:
        return await asyncio.shield(step)
    except asyncio.CancelledError:
        if may_skip and beginning.cancel():
            step.cancel()
        while not step.done():
            with suppress(asyncio.CancelledError, Exception):  # another cancel, or the function's own error
                await asyncio.shield(step)
        raise
