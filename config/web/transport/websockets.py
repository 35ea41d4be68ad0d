"""WebSocket connections that hold a bounded amount in each direction."""

import time
from typing import Any

from daphne.ws_protocol import WebSocketProtocol
from django.conf import settings

from sessions_app.api.limits import MESSAGE_OVERHEAD, TOO_SLOW, too_large
from sessions_app.store.frames import error_text

from .pacing import MOST_UNSENT_BYTES, drained, unsent

MOST_UNHANDLED_BYTES = 1 << 20


class BoundedWebSocket(WebSocketProtocol):
    unhandled = 0  # the weight of the frames that the application has yet to take
    arriving: bytearray | None = None  # None while a frame that is too large is passed over
    autoPingTimeoutCall: Any

    def onMessageBegin(self, is_binary: bool) -> None:
        super().onMessageBegin(is_binary)
        self.arriving = bytearray()

    def onMessageFrameBegin(self, length: int) -> None:
        super().onMessageFrameBegin(length)
        if self.arriving is not None and self.message_data_total_length > settings.MAX_REQUEST_BYTES:
            self.arriving = None
            self.serverSend(error_text(None, 413, too_large("frame", settings.MAX_REQUEST_BYTES)))

    def onMessageFrameData(self, payload: bytes) -> None:
        self._count_as_alive()
        if self.arriving is not None:
            self.arriving += payload

    def onMessageEnd(self) -> None:
        payload, self.arriving = self.arriving, None
        if payload is None or self.state != self.STATE_OPEN:
            return
        self.onMessage(bytes(payload), self.message_is_binary)
        self.unhandled += len(payload) + MESSAGE_OVERHEAD
        if self.unhandled > MOST_UNHANDLED_BYTES:
            self.transport.pauseProducing()

    async def next_message(self) -> dict[str, Any]:
        if self.application_queue.empty():
            if self.unhandled > MOST_UNHANDLED_BYTES:
                self.transport.resumeProducing()
            self.unhandled = 0
        return await self.application_queue.get()

    def onPing(self, payload: bytes) -> None:
        if unsent(self.transport) <= MOST_UNSENT_BYTES:
            super().onPing(payload)

    def serverSend(self, content: Any, binary: bool = False) -> None:
        if self.state == self.STATE_OPEN:  # autobahn raises once the connection is closing
            super().serverSend(content, binary)

    async def pace(self) -> None:
        if self.state != self.STATE_OPEN or unsent(self.transport) <= MOST_UNSENT_BYTES:
            return
        if not await drained(self.transport, self._count_as_alive):
            self.serverClose(TOO_SLOW)

    def serverClose(self, code: int | None = None) -> None:
        """The application ends now, though the client may take a while to read as far as the code."""
        if self.state == self.STATE_OPEN:
            super().serverClose(code)
            self._count_as_alive()
            self.transport.resumeProducing()
            self.application_queue.put_nowait({"type": "websocket.disconnect", "code": code or 1000})

    def _count_as_alive(self) -> None:
        """A ping and its pong stand behind other data, so a client that is moving it is not held to them."""
        self.last_ping = time.time()
        if self.autoPingTimeoutCall:
            self.autoPingTimeoutCall.cancel()
            self.autoPingTimeoutCall = None
