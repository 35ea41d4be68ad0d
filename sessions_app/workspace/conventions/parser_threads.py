"""Keeps the parsing of a user's files off the event loop and the shared threads, and bounds its time."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
MOST_CPU_SECONDS = 2
OUT_OF_TIME = f"skipped, with the files after it: reading them took over {MOST_CPU_SECONDS} seconds"

_threads = ThreadPoolExecutor(16, "conventions")


async def on_parser_thread(function: Callable[..., T], *args: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, function, *args)


class CpuAllowance:
    """The processor time that the current thread may spend on one set of files."""

    def __init__(self) -> None:
        self._until = time.thread_time() + MOST_CPU_SECONDS

    @property
    def is_spent(self) -> bool:
        return time.thread_time() > self._until
