"""The frames that a WebSocket would get, for a front end that has the database and Redis itself."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import orjson

from sessions_app.common.strings import Json
from sessions_app.sockets.auth import Credential
from sessions_app.sockets.base import UserSocket
from sessions_app.sockets.subscriptions import Subscriber


class FrameFeed(Subscriber):
    """A subscriber with no socket. It keeps the frames until they are taken."""

    def __init__(self, user_id: int) -> None:
        super().__init__()
        self.credential = Credential(user_id)
        self.scope = {"extensions": {"send_at_once": self._keep}}
        self.arrived = asyncio.Event()
        self._frames: list[Json] = []

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        UserSocket.open.add(self)  # so that the audit finds the frames that Redis loses
        try:
            await self.welcome()
            yield
        finally:
            self._forget()
            for group in list(self.joined):
                await self.leave(group)

    def take(self) -> list[Json]:
        if self.closed:
            raise ConnectionError("The session can no longer be followed. Resume it to go on.")
        self.arrived.clear()
        frames, self._frames = self._frames, []
        return frames

    async def accept(self, *args: Any, **options: Any) -> None:
        """There is no handshake."""

    async def send(self, text_data: str, *args: Any, **options: Any) -> None:
        self._keep(text_data)

    def _keep(self, text: str) -> bool:
        self._frames.append(orjson.loads(text))
        self.arrived.set()
        return True

    async def close(self, code: Any = None, reason: str | None = None) -> None:
        self._forget()
        self.arrived.set()
