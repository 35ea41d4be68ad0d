"""WebSocket connections that hold a bounded amount in each direction."""

import time
from collections import deque
from functools import lru_cache
from typing import Any

from daphne.ws_protocol import WebSocketProtocol
from django.conf import settings

from sessions_app.api.limits import MESSAGE_OVERHEAD, TOO_SLOW, too_large
from sessions_app.store.frames import error_text

from .send_gate import SendGate

MOST_UNHANDLED_BYTES = 1 << 20
# A longer message is encoded and sent in fragments, so the sockets that it goes to share one copy of it.
FRAGMENT_LENGTH = 1 << 16


@lru_cache(1)  # the sockets that follow one session are sent the same text in a row
def _framed(factory: Any, text: str) -> bytes:
    return factory.prepareMessage(text.encode()).payloadHybi


class BoundedWebSocket(WebSocketProtocol):
    _was_pinged: bool

    def connectionMade(self) -> None:
        super().connectionMade()
        self._unhandled_bytes = 0  # of the messages that the application has yet to take
        self._arriving: bytearray | None = None  # None while a message that is too large is passed over
        self._arriving_is_binary = False
        self._outgoing: deque[str | bytes] = deque()
        self._sent_of_first = 0
        self._note_sign_of_life()
        self._gate = SendGate(self._on_room)
        self.transport.unregisterProducer()  # the HTTP channel that this connection began as
        self.transport.registerProducer(self._gate, True)

    def onMessageBegin(self, is_binary: bool) -> None:
        super().onMessageBegin(is_binary)
        self._arriving, self._arriving_is_binary = bytearray(), is_binary

    def onMessageFrameBegin(self, length: int) -> None:
        super().onMessageFrameBegin(length)
        if self._arriving is not None and len(self._arriving) + length > settings.MAX_REQUEST_BYTES:
            self._arriving = None
            self.serverSend(error_text(None, 413, too_large("frame", settings.MAX_REQUEST_BYTES)))

    def onMessageFrameData(self, payload: bytes) -> None:
        self._note_sign_of_life()
        if self._arriving is not None:
            self._arriving += payload

    def onMessageEnd(self) -> None:
        payload, self._arriving = self._arriving, None
        if payload is None or self.state != self.STATE_OPEN:
            return
        self.onMessage(bytes(payload), self._arriving_is_binary)
        self._unhandled_bytes += len(payload) + MESSAGE_OVERHEAD
        if self._unhandled_bytes > MOST_UNHANDLED_BYTES:
            self.transport.pauseProducing()

    async def next_message(self) -> dict[str, Any]:
        """ASGI's `receive`. Reading resumes once the application has taken all that had arrived."""
        if self.application_queue.empty():
            if self._unhandled_bytes > MOST_UNHANDLED_BYTES:
                self.transport.resumeProducing()
            self._unhandled_bytes = 0
        return await self.application_queue.get()

    def serverSend(self, content: Any, binary: bool = False) -> None:
        """Queue a message: text, or bytes for a binary one."""
        if isinstance(content, str) and self.send_at_once(content):
            return
        if self.state == self.STATE_OPEN:  # autobahn raises once the connection is closing
            self._outgoing.append(content)
            self._send_while_room()

    def send_at_once(self, text: str) -> bool:
        """Write a short message straight to the socket, if nothing waits to go. Returns whether it did.

        Twisted's own way registers the socket with the loop for each write, which costs more than the write.
        """
        transport = self.transport
        is_buffering = (
            self._outgoing or transport._tempDataLen or len(transport.dataBuffer) > transport.offset
        )
        if is_buffering or self.state != self.STATE_OPEN or len(text) > FRAGMENT_LENGTH:
            return False
        frame = _framed(self.factory, text)
        sent = transport.writeSomeData(frame)
        if not isinstance(sent, int):  # the connection is lost, which the usual way will find and handle
            return False
        transport.write(frame[sent:])
        return True

    def _send_while_room(self) -> None:
        while self._outgoing and self._gate.has_room and self.state == self.STATE_OPEN:
            message, start = self._outgoing[0], self._sent_of_first
            self._sent_of_first += FRAGMENT_LENGTH
            fragment, is_binary = message[start : self._sent_of_first], isinstance(message, bytes)
            payload = fragment if isinstance(fragment, bytes) else fragment.encode()
            is_last = self._sent_of_first >= len(message)
            if is_last:
                self._outgoing.popleft()
                self._sent_of_first = 0
            if is_last and not start:
                self.sendMessage(payload, is_binary)
                continue
            if not start:
                self.beginMessage(is_binary)
            self.sendMessageFrame(payload)
            if is_last:
                self.endMessage()

    def _on_room(self) -> None:
        self._note_sign_of_life()  # a ping waits behind other data, so a client that reads is not held to it
        self._send_while_room()

    async def pace(self) -> None:
        """Wait until all that is queued has been handed to Twisted. A client that has stopped is closed."""
        if self._outgoing and not await self._gate.wait(lambda: not self._outgoing):
            self.serverClose(TOO_SLOW)

    def serverClose(self, code: int | None = None) -> None:
        """End the application now, though the client may take a while to read as far as the code."""
        if self.state == self.STATE_OPEN:
            super().serverClose(code)
            self._stop_sending()
            self.transport.resumeProducing()
            self.application_queue.put_nowait({"type": "websocket.disconnect", "code": code or 1000})

    def dropConnection(self, abort: bool = False) -> None:
        self._stop_sending()
        super().dropConnection(abort)

    def _stop_sending(self) -> None:
        self._outgoing.clear()
        self._gate.stopProducing()
        self.transport.unregisterProducer()  # Twisted closes no connection whose producer is paused

    def onPing(self, payload: bytes) -> None:
        if self._gate.has_room:
            super().onPing(payload)

    def onPong(self, payload: bytes) -> None:
        self._note_sign_of_life()

    def check_timeouts(self) -> None:
        """Ping a quiet client, and drop one that stays quiet. daphne calls this every two seconds."""
        if self.state != self.STATE_OPEN:
            super().check_timeouts()
            return
        quiet = time.monotonic() - self._alive_at
        if quiet > self.server.ping_interval + self.server.ping_timeout:
            self.dropConnection(abort=True)
        elif quiet > self.server.ping_interval and not self._was_pinged:
            self._was_pinged = True
            self.sendPing()

    def _note_sign_of_life(self) -> None:
        self._alive_at, self._was_pinged = time.monotonic(), False
