"""Counts the memory that all of one user's sockets hold for clients that have yet to read."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager

from sessions_app.store.frames import Frame

MOST_REPLAY_CHARACTERS = 32 << 20


class SharedBytes:
    """The size of some objects. One that several sockets hold counts once."""

    def __init__(self) -> None:
        self.total = 0
        self._holders: dict[int, int] = {}  # by the object's id

    def hold(self, held: object, size: int) -> None:
        holders = self._holders[id(held)] = self._holders.get(id(held), 0) + 1
        if holders == 1:
            self.total += size

    def release(self, held: object, size: int) -> bool:
        """Count one holder fewer, and return whether it was the last."""
        if holders := self._holders.pop(id(held)) - 1:
            self._holders[id(held)] = holders
        else:
            self.total -= size
        return not holders


class ReplayBatches:
    """Frames that were read from the database and are being sent. Sockets that need the same share them."""

    def __init__(self) -> None:
        self._batches: dict[Hashable, list[Frame]] = {}
        self._held = SharedBytes()
        self._reading = asyncio.Lock()
        self._released = asyncio.Event()

    @asynccontextmanager
    async def hold(
        self, key: Hashable, read: Callable[[], Awaitable[list[Frame]]]
    ) -> AsyncIterator[list[Frame]]:
        """Give the batch that `key` names. A new one waits to be read while too many are unsent."""
        if key not in self._batches:
            async with self._reading:
                while key not in self._batches and self._held.total > MOST_REPLAY_CHARACTERS:
                    self._released.clear()
                    await self._released.wait()
                if key not in self._batches:
                    self._batches[key] = await read()
        frames = self._batches[key]
        size = sum(len(frame.text) for frame in frames)
        self._held.hold(frames, size)
        try:
            yield frames
        finally:
            if self._held.release(frames, size):
                del self._batches[key]
                self._released.set()
