"""A WebSocket that belongs to a user for as long as their credential stands."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings

from sessions_app.api.limits import CREDENTIAL_ENDED, SERVER_FAULT, TOO_MANY_SOCKETS, TOO_SLOW
from sessions_app.common.essential import start_essential_task
from sessions_app.common.strings import Json
from sessions_app.store.database import Database
from sessions_app.store.frames import Frame, error_text, frames_between
from sessions_app.store.listener import listener

from .auth import Credential, authenticate, still_valid
from .backlog import Backlog
from .memory import ReplayBatches, SharedBytes

logger = logging.getLogger(__name__)
RECHECK_SECONDS = 1
# What a socket may owe its client before it skips what can be replayed, and before it is closed.
MOST_RECOVERABLE_BYTES, MOST_OWED_BYTES = 4 << 20, 64 << 20
# The same for all the sockets of one user together.
MOST_RECOVERABLE_BYTES_OF_USER, MOST_OWED_BYTES_OF_USER = 32 << 20, 128 << 20
reader = Database("socket reader")


@dataclass
class SocketsOfUser:
    open: set["UserSocket"] = field(default_factory=set)
    owed: SharedBytes = field(default_factory=SharedBytes)
    replays: ReplayBatches = field(default_factory=ReplayBatches)


class UserSocket(AsyncWebsocketConsumer):
    """One user's WebSocket. A message to a group that it has joined goes to the method that `type` names."""

    open: ClassVar[set["UserSocket"]] = set()
    # Types of message that a client which is behind can do without, as it will catch up in another way.
    recoverable: ClassVar[frozenset[str]] = frozenset()
    _by_user: ClassVar[defaultdict[int, SocketsOfUser]] = defaultdict(SocketsOfUser)
    _rechecking: ClassVar[asyncio.Task[None] | None] = None
    credential: Credential

    def __init__(self) -> None:
        super().__init__()
        self.joined: set[str] = set()
        self.turn = asyncio.Lock()  # held while anything is handled, so frames go out in order
        self.closed = False
        self._of_user = SocketsOfUser()  # replaced once the user is known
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
        self._of_user = self._by_user[credential.user_id]
        self._owed.shared = self._of_user.owed
        if len(self._of_user.open) >= settings.SOCKETS_PER_USER:
            await self.accept()  # a browser cannot see why a handshake was refused
            detail = f"A user may have {settings.SOCKETS_PER_USER:,} sockets open. Close one first."
            await self.send(error_text(None, 429, detail))
            await self.close(TOO_MANY_SOCKETS)
            return
        self._of_user.open.add(self)
        UserSocket.open.add(self)
        if UserSocket._rechecking is None or UserSocket._rechecking.done():
            UserSocket._rechecking = start_essential_task("check of credentials", _close_when_signed_out())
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
        self._of_user.open.discard(self)

    async def join(self, group: str) -> None:
        if not self.closed:
            self.joined.add(group)
            await listener().join(group, self.hear)

    async def leave(self, group: str) -> None:
        self.joined.discard(group)
        await listener().leave(group, self.hear)

    def stored_frames(
        self, session_id: int, after: int, last: int
    ) -> AbstractAsyncContextManager[list[Frame]]:
        """Read frames from the database. They count against the user's memory until the block ends."""
        span = session_id, after, last
        return self._of_user.replays.hold(span, lambda: reader.run(frames_between, *span))

    async def rejoined(self, message: Json) -> None:
        """Handle the return of Redis, during whose absence messages may have been lost."""

    def hear(self, group: str, message: Json, size: int) -> None:
        """Queue a message of a group for the method that handles it."""
        owed, of_user = self._owed.bytes, self._owed.shared.total
        is_behind = owed > MOST_RECOVERABLE_BYTES or of_user > MOST_RECOVERABLE_BYTES_OF_USER
        if self.closed or (is_behind and message["type"] in self.recoverable):
            return
        if owed > MOST_OWED_BYTES or (owed and of_user > MOST_OWED_BYTES_OF_USER):
            self._forget()
            self._closing = asyncio.create_task(self.close(TOO_SLOW))
        else:
            self._owed.add(size, group, message)

    def send_at_once(self, text: str) -> bool:
        """Send a frame with no task or queue, if nothing is ahead of it. Returns whether it was sent."""
        is_free = not (self.closed or self._owed.is_working or self.turn.locked())
        return is_free and self.scope["extensions"]["send_at_once"](text)

    @asynccontextmanager
    async def sending(self) -> AsyncIterator[None]:
        """Take the socket's turn. A fault closes it, so that its client does not wait for a lost frame."""
        try:
            async with self.turn:
                yield
        except Exception:
            logger.exception("A WebSocket was closed, as a frame could not be sent to it.")
            await self.close(SERVER_FAULT)

    async def _pass_on(self, group: str, message: Json) -> None:
        async with self.sending():
            if group in self.joined and not self.closed:
                await getattr(self, message["type"].replace(".", "_"))(message)


async def _close_when_signed_out() -> None:
    """Close each socket whose token, browser session or user has ended."""
    while UserSocket.open:
        await asyncio.sleep(RECHECK_SECONDS)
        asked = {socket.credential for socket in UserSocket.open}
        if ended := asked - await reader.run(still_valid, asked):
            for socket in [socket for socket in UserSocket.open if socket.credential in ended]:
                await socket.close(CREDENTIAL_ENDED)
