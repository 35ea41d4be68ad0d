"""A WebSocket that belongs to a user for as long as their credential stands."""

import asyncio
import contextlib
import logging
from typing import Any, ClassVar

from channels.generic.websocket import AsyncWebsocketConsumer
from redis import RedisError

from sessions_app.store.database import Database
from sessions_app.store.layer import layer

from .auth import Credential, authenticate, still_valid

logger = logging.getLogger(__name__)
RECHECK_SECONDS = 1
CREDENTIAL_ENDED = 4401
reader = Database("socket reader")


class UserSocket(AsyncWebsocketConsumer):
    open: ClassVar[set["UserSocket"]] = set()
    _rechecking: ClassVar[asyncio.Task[None] | None] = None
    credential: Credential

    def __init__(self) -> None:
        super().__init__()
        self.joined: set[str] = set()
        self.turn = asyncio.Lock()  # held while anything is handled, so frames go out in order

    async def __call__(self, *args: Any) -> None:
        try:
            await super().__call__(*args)
        except RedisError as error:
            logger.warning("A WebSocket was closed, as Redis is away: %s", error)
            await self.close(1013)
        finally:
            UserSocket.open.discard(self)
            for group in list(self.joined):
                with contextlib.suppress(RedisError):
                    await self.leave(group)

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Channels' own closes old database connections for each message, which halves throughput.
        async with self.turn:
            await getattr(self, message["type"].replace(".", "_"))(message)

    async def connect(self) -> None:
        credential = await reader.run(authenticate, self.scope["headers"])
        if credential is None:
            await self.close()
            return
        self.credential = credential
        UserSocket.open.add(self)
        if UserSocket._rechecking is None or UserSocket._rechecking.done():
            UserSocket._rechecking = asyncio.create_task(_recheck())
        await self.welcome()

    async def welcome(self) -> None:
        """Join groups, and accept the connection."""
        await self.accept()

    async def join(self, group: str) -> None:
        self.joined.add(group)
        await layer().group_add(group, self.channel_name)

    async def leave(self, group: str) -> None:
        self.joined.discard(group)
        await layer().group_discard(group, self.channel_name)


async def _recheck() -> None:
    while UserSocket.open:
        await asyncio.sleep(RECHECK_SECONDS)
        sockets = list(UserSocket.open)
        valid = await reader.run(still_valid, {socket.credential for socket in sockets})
        for socket in sockets:
            if socket.credential not in valid and socket in UserSocket.open:
                UserSocket.open.discard(socket)
                await socket.close(CREDENTIAL_ENDED)
