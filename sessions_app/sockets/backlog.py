"""Work that is done in order, with a count of the memory that it holds meanwhile."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from sessions_app.api.limits import MESSAGE_OVERHEAD


class Backlog:
    """`handle` must not raise."""

    def __init__(self, handle: Callable[..., Awaitable[None]]) -> None:
        self.bytes = 0
        self._handle = handle
        self._waiting: deque[tuple[int, tuple[Any, ...]]] = deque()
        self._task: asyncio.Task[None] | None = None
        self._began = 0.0  # the item in hand

    def add(self, size: int, *args: Any) -> None:
        self.bytes += size + MESSAGE_OVERHEAD
        self._waiting.append((size + MESSAGE_OVERHEAD, args))
        if self._task is None:
            self._task, self._began = asyncio.create_task(self._work()), time.monotonic()

    @property
    def last(self) -> tuple[Any, ...] | None:
        return self._waiting[-1][1] if self._waiting else None

    def replace_last(self, more: int, *args: Any) -> None:
        self.bytes += more
        self._waiting[-1] = self._waiting[-1][0] + more, args

    def clear(self) -> None:
        self._waiting.clear()
        self.bytes = 0

    async def finished(self) -> None:
        if self._task:
            await self._task

    async def finished_or_stuck(self, seconds: float) -> None:
        """Returns early once any one item has taken that long."""
        while self._task and (left := self._began + seconds - time.monotonic()) > 0:
            await asyncio.wait([self._task], timeout=left)

    async def _work(self) -> None:
        try:
            while self._waiting:
                size, args = self._waiting.popleft()
                self.bytes -= size
                self._began = time.monotonic()
                await self._handle(*args)
        finally:
            self._task = None
