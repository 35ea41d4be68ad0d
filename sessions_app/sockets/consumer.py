"""The WebSocket at /ws/: what a client's frames ask for."""

import logging

from channels.db import database_sync_to_async

from sessions_app.api.limits import CREDENTIAL_ENDED, frame_rate
from sessions_app.common.errors import SERVER_FAULT_DETAIL, Rejected
from sessions_app.common.json_input import parse_json
from sessions_app.common.strings import Json
from sessions_app.store.database import explain_outage, is_outage
from sessions_app.store.frames import error_text, frame_text

from .backlog import Backlog
from .commands import COMMANDS, ClientFrame, Subscribe, checked
from .subscriptions import Subscriber

logger = logging.getLogger(__name__)
MOST_COMMAND_BYTES = 1 << 20
PING_WAITS_SECONDS = 0.5


class SessionSocket(Subscriber):
    """Frames are handled in order, but one that is stuck holds up neither pings nor what the server sends."""

    def __init__(self) -> None:
        super().__init__()
        self._commands = Backlog(self._handle)

    async def dispatch(self, message: Json) -> None:
        if message["type"] != "websocket.receive":
            await super().dispatch(message)
            return
        data, frame = message.get("text") or message.get("bytes") or "", None
        try:
            frame = checked(ClientFrame, parse_json(data))
            frame_rate.spend(self.credential.user_id)
        except Rejected as error:
            await self._commands.finished_or_stuck(PING_WAITS_SECONDS)
            await self.send(error_text(frame.sessionId if frame else None, error.status, str(error)))
            return
        if frame.type == "ping":
            await self._commands.finished_or_stuck(PING_WAITS_SECONDS)
            await self.send(frame_text("pong", frame.sessionId, {}))
            return
        self._commands.add(len(data), frame)
        if self._commands.bytes > MOST_COMMAND_BYTES:
            await self._commands.finished()

    async def close(self, code: int | None = None, reason: str | None = None) -> None:
        if code == CREDENTIAL_ENDED:
            self._commands.clear()
        await super().close(code, reason)

    async def disconnect(self, code: int) -> None:
        """A client may send a message and hang up at once."""
        await self._commands.finished()

    async def _handle(self, frame: ClientFrame) -> None:
        try:
            await self._obey(frame)
        except Rejected as error:
            await self.send(error_text(frame.sessionId, error.status, str(error)))
        except Exception as error:
            if is_outage(error):
                await self.send(error_text(frame.sessionId, 503, explain_outage(error)))
            else:
                logger.exception("A %s frame for session %s failed.", frame.type, frame.sessionId)
                await self.send(error_text(frame.sessionId, 500, SERVER_FAULT_DETAIL))

    async def _obey(self, frame: ClientFrame) -> None:
        if frame.type == "subscribe":
            after = checked(Subscribe, frame.data or {}).afterSeq or 0
            async with self.turn:
                await self.subscribe(frame.session_id, after)
        elif frame.type == "unsubscribe":
            async with self.turn:
                await self.unsubscribe(frame.session_id)
        else:
            await database_sync_to_async(COMMANDS[frame.type], thread_sensitive=False)(
                self.credential.user_id, frame
            )
