"""A WebSocket that belongs to a user for as long as their credential stands."""

import asyncio
import logging
from collections import defaultdict
from typing import Any, ClassVar

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings

from sessions_app.api.limits import CREDENTIAL_ENDED, SERVER_FAULT, TOO_MANY_SOCKETS, TOO_SLOW
from sessions_app.common.strings import Json
from sessions_app.store.database import Database
from sessions_app.store.frames import error_text
from sessions_app.store.listener import listener

from .auth import Credential, authenticate, still_valid
from .backlog import Backlog

logger = logging.getLogger(__name__)
RECHECK_SECONDS = 1
MOST_OWED_BYTES = 64 << 20
MOST_RECOVERABLE_BYTES = 4 << 20
reader = Database("socket reader")


class UserSocket(AsyncWebsocketConsumer):
    """A message to a group that it has joined goes to the method that the message's `type` names."""

    open: ClassVar[set["UserSocket"]] = set()
    # Types of message that a client which is behind can do without, as it will catch up in another way.
    recoverable: ClassVar[frozenset[str]] = frozenset()
    _by_user: ClassVar[defaultdict[int, set["UserSocket"]]] = defaultdict(set)
    _rechecking: ClassVar[asyncio.Task[None] | None] = None
    credential: Credential

    def __init__(self) -> None:
        super().__init__()
        self.joined: set[str] = set()
        self.turn = asyncio.Lock()  # held while anything is handled, so frames go out in order
        self.closed = False
        self._peers: set[UserSocket] = set()  # the open sockets of its user
        self._owed = Backlog(self._pass_on)
        self._closing: asyncio.Task[None] | None = None

    async def __call__(self, scope: Json, receive: Any, send: Any) -> None:
        # Channels' own loop makes a task, and closes old database connections, for each message.
        self.scope, self.base_send = scope, send
        try:
            while (message := await receive())["type"] != "websocket.disconnect":
                if not self.closed:
                    await self.dispatch(message)
        finally:
            self._forget()
            for group in list(self.joined):
                await self.leave(group)
        await self.disconnect(message["code"])

    async def dispatch(self, message: Json) -> None:
        async with self.turn:
            await getattr(self, message["type"].replace(".", "_"))(message)

    async def connect(self) -> None:
        credential = await reader.run(authenticate, self.scope["headers"])
        if credential is None:
            await self.close()
            return
        self.credential = credential
        self._peers = self._by_user[credential.user_id]
        if len(self._peers) >= settings.SOCKETS_PER_USER:
            await self.accept()  # a browser cannot see why a handshake was refused
            detail = f"A user may have {settings.SOCKETS_PER_USER:,} sockets open. Close one first."
            await self.send(error_text(None, 429, detail))
            await self.close(TOO_MANY_SOCKETS)
            return
        self._peers.add(self)
        UserSocket.open.add(self)
        if UserSocket._rechecking is None or UserSocket._rechecking.done():
            UserSocket._rechecking = asyncio.create_task(_recheck())
        await self.welcome()

    async def welcome(self) -> None:
        """Join groups, and accept the connection."""
        await self.accept()

    async def close(self, code: Any = None, reason: str | None = None) -> None:
        self._forget()
        await super().close(code, reason)

    def _forget(self) -> None:
        self.closed = True
        self._owed.clear()
        UserSocket.open.discard(self)
        self._peers.discard(self)

    async def join(self, group: str) -> None:
        if not self.closed:
            self.joined.add(group)
            await listener().join(group, self._hear)

    async def leave(self, group: str) -> None:
        self.joined.discard(group)
        await listener().leave(group, self._hear)

    async def rejoined(self, message: Json) -> None:
        """Redis was away, so messages to the group may have been lost."""

    def _hear(self, group: str, message: Json, size: int) -> None:
        if self.closed or (self._owed.bytes > MOST_RECOVERABLE_BYTES and message["type"] in self.recoverable):
            return
        if self._owed.bytes > MOST_OWED_BYTES:
            self._forget()
            self._closing = asyncio.create_task(self.close(TOO_SLOW))
        elif (last := self._owed.last) and last[0] == group and (both := self.merged(last[1], message)):
            self._owed.replace_last(size, group, both)
        else:
            self._owed.add(size, group, message)

    def merged(self, first: Json, second: Json) -> Json | None:
        """One message that does for both, if there is one. A server that is behind then sends fewer."""
        return None

    async def _pass_on(self, group: str, message: Json) -> None:
        try:
            async with self.turn:
                if group in self.joined and not self.closed:
                    await getattr(self, message["type"].replace(".", "_"))(message)
        except Exception:
            logger.exception("A WebSocket was closed, as a frame could not be sent to it.")
            await self.close(SERVER_FAULT)


async def _recheck() -> None:
    while UserSocket.open:
        await asyncio.sleep(RECHECK_SECONDS)
        asked = {socket.credential for socket in UserSocket.open}
        if ended := asked - await reader.run(still_valid, asked):
            for socket in [socket for socket in UserSocket.open if socket.credential in ended]:
                await socket.close(CREDENTIAL_ENDED)
