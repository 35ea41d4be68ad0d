"""Back-pressure, which daphne lacks: it buffers whatever it is given to send."""

import asyncio
from collections.abc import Callable

from django.conf import settings


class SendGate:
    """A Twisted push producer: it is paused while the connection's buffer is full."""

    def __init__(self, on_room: Callable[[], None] = lambda: None) -> None:
        self.has_room, self.is_closed = True, False
        self._on_room = on_room
        self._changed = asyncio.Event()

    def pauseProducing(self) -> None:
        self.has_room = False

    def resumeProducing(self) -> None:
        self.has_room = True
        self._changed.set()
        self._on_room()

    def stopProducing(self) -> None:
        self.is_closed = True
        self._changed.set()

    async def wait(self, is_done: Callable[[], bool]) -> bool:
        """Wait until `is_done` or the connection closes. False if the client has stopped reading."""
        while not self.is_closed and not is_done():
            self._changed.clear()
            try:
                async with asyncio.timeout(settings.SLOW_CLIENT_SECONDS):
                    await self._changed.wait()
            except TimeoutError:
                return False
        return True
