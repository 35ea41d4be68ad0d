"""Work that is done in order, with a count of the memory that it holds meanwhile."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from sessions_app.api.limits import MESSAGE_OVERHEAD

from .memory import SharedBytes


class Backlog:
    """Calls `handle`, which must not raise, with each item's arguments. The last of them is the bulky one."""

    def __init__(self, handle: Callable[..., Awaitable[None]]) -> None:
        self.bytes = 0  # of the items that wait
        self.shared = SharedBytes()  # also counts the item in hand, and may be common to several backlogs
        self._handle = handle
        self._waiting: deque[tuple[int, tuple[Any, ...]]] = deque()
        self._task: asyncio.Task[None] | None = None
        self._item_began_at = 0.0

    def add(self, size: int, *args: Any) -> None:
        size += MESSAGE_OVERHEAD
        self.bytes += size
        self.shared.hold(args[-1], size)
        self._waiting.append((size, args))
        if self._task is None:
            self._task, self._item_began_at = asyncio.create_task(self._work()), time.monotonic()

    @property
    def is_working(self) -> bool:
        return self._task is not None

    def clear(self) -> None:
        while self._waiting:
            size, args = self._waiting.pop()
            self.bytes -= size
            self.shared.release(args[-1], size)

    async def finished(self) -> None:
        if self._task:
            await self._task

    async def finished_or_stuck(self, seconds: float) -> None:
        """Wait until all is done, or until any one item has taken that long."""
        while self._task and (left := self._item_began_at + seconds - time.monotonic()) > 0:
            await asyncio.wait([self._task], timeout=left)

    async def _work(self) -> None:
        try:
            while self._waiting:
                size, args = self._waiting.popleft()
                self.bytes -= size
                self._item_began_at = time.monotonic()
                try:
                    await self._handle(*args)
                finally:
                    self.shared.release(args[-1], size)
        finally:
            self._task = None
