"""HTTP requests of a bounded size. Twisted would take in any body before Django saw its headers."""

from io import BytesIO
from typing import IO, Any

import orjson
from daphne.http_protocol import HTTPFactory, WebRequest
from django.conf import settings
from twisted.web.http import HTTPChannel

from sessions_app.api.limits import too_large

from .send_gate import SendGate

# Many clients read no answer until they have sent all, and would take a closed connection for a fault.
LINGER_SECONDS = 10


class BoundedRequest(WebRequest):
    content: Any
    channel: Any
    refused = answer_started = False
    gate: SendGate | None = None  # made only for an answer of several pieces
    upload: IO[bytes] | None = None  # a large body, which stays on disk until the application reads it

    def __init__(self, *args: Any) -> None:
        super().__init__(*args, parsePOSTFormSubmission=False)  # or Twisted parses forms too, in memory
        path = b"".join(self.channel.latest_line.split()[1:2]).partition(b"?")[0].decode("latin-1")
        self.limit = (
            settings.MAX_UPLOAD_BYTES if path in settings.UPLOAD_PATHS else settings.MAX_REQUEST_BYTES
        )
        self.received = 0

    def gotLength(self, length: int | None) -> None:
        if length and length > self.limit:
            self.requestHeaders.removeHeader(b"Expect")  # so that the client is not told to go on
            self._refuse()
        else:
            super().gotLength(length)

    def handleContentChunk(self, data: bytes) -> None:
        if self.refused:
            return
        self.received += len(data)
        if self.received > self.limit:
            self.content.close()
            self._refuse()
        else:
            super().handleContentChunk(data)

    def requestReceived(self, *line: bytes) -> None:
        if self.refused:
            self.channel.loseConnection()
            return
        if self.received > self.server.request_buffer_size:
            self.upload, self.content = self.content, BytesIO()
            self.upload.seek(0)
        super().requestReceived(*line)

    def _refuse(self) -> None:
        self.refused = True
        body = orjson.dumps({"detail": too_large("request", self.limit)})
        head = b"HTTP/1.1 413 Content Too Large\r\nConnection: close\r\nContent-Type: application/json\r\n"
        self.transport.write(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body))
        self.channel.callLater(LINGER_SECONDS, self.transport.abortConnection)

    def handle_reply(self, message: dict[str, Any]) -> None:
        self.answer_started = True
        if message.get("more_body") and not self.gate and not self.finished and self.channel:
            self.gate = SendGate()
            self.registerProducer(self.gate, True)
        super().handle_reply(message)

    def finish(self) -> None:
        if self.gate and not self.finished and self.channel:
            self.unregisterProducer()
        super().finish()

    def basic_error(self, status: int, status_text: bytes, body: str) -> None:
        headers = [(b"Content-Type", b"application/json")]
        self.handle_reply({"type": "http.response.start", "status": status, "headers": headers})
        self.handle_reply({"type": "http.response.body", "body": orjson.dumps({"detail": body})})

    def handle_exception(self, exception: BaseException) -> None:
        if self.answer_started:  # daphne would raise, and never clean up after a request again
            self.transport.abortConnection()
        else:
            super().handle_exception(exception)

    async def next_message(self) -> dict[str, Any]:
        """ASGI's `receive`."""
        if self.upload:
            if chunk := self.upload.read(self.server.request_buffer_size):
                return {"type": "http.request", "body": chunk, "more_body": True}
            self.upload.close()
            self.upload = None
        return await self.application_queue.get()

    async def pace(self) -> None:
        """Wait until the client has room for more. One that has stopped reading is dropped."""
        # What is left of a finished answer is up to Twisted, whose idle timeout covers it.
        gate = self.gate
        if gate and not self.finished and self.channel and not await gate.wait(lambda: gate.has_room):
            self.transport.abortConnection()


class LineKeepingChannel(HTTPChannel):
    """Lets a request see its request line. Twisted tells it the path only after the whole body."""

    latest_line = b""

    def lineReceived(self, line: bytes) -> None:
        self.latest_line = line
        super().lineReceived(line)


class BoundedRequestFactory(HTTPFactory):
    protocol = LineKeepingChannel

    def buildProtocol(self, address: Any) -> Any:
        protocol = super().buildProtocol(address)
        protocol.requestFactory = BoundedRequest
        return protocol

    def log(self, request: Any) -> None:
        """Log nothing. Twisted would format a line for each request, only for daphne to throw it away."""
