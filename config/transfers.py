"""What daphne lacks for large uploads and downloads."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from daphne import http_protocol

Send = Callable[[dict[str, Any]], Awaitable[None]]
Application = Callable[[Any, Any, Any], Awaitable[None]]


class Request(http_protocol.WebRequest):
    """Also the producer of its answer, so Twisted tells it when the client falls behind."""

    def __init__(self, *args: Any) -> None:
        # Twisted would parse a form for nobody, on the event loop, in many times its size of memory.
        super().__init__(*args, parsePOSTFormSubmission=False)
        self.has_room = asyncio.Event()
        self.has_room.set()

    def pauseProducing(self) -> None:
        self.has_room.clear()

    def resumeProducing(self) -> None:
        self.has_room.set()

    stopProducing = resumeProducing

    def finish(self) -> None:
        if self.producer and self.channel:
            self.unregisterProducer()
        super().finish()


def paced(application: Application) -> Application:
    """Makes a streamed answer wait for its client, where daphne would buffer all of it."""
    vars(http_protocol)["WebRequest"] = Request  # daphne has no setting for it

    async def serve(scope: Any, receive: Any, send: Send) -> None:
        request: Any = getattr(send, "args", [None])[0]

        async def send_when_taken(message: dict[str, Any]) -> None:
            if message.get("more_body") and request.channel:
                if not request.producer:
                    request.registerProducer(request, True)
                await request.has_room.wait()
            await send(message)

        await application(scope, receive, send_when_taken if isinstance(request, Request) else send)

    return serve
