"""daphne, with bounds on what a connection may cost."""

import socket
from collections.abc import Callable
from typing import Any

from daphne.server import Server, reactor

from .bounded_requests import BoundedRequestFactory
from .websockets import BoundedWebSocket

# How long a client that was closed for not reading has to come back and learn why.
CLOSE_SECONDS = 30


class BoundedServer(Server):
    def __init__(self, application: Any, listener: int, on_ready: Callable[[], object]) -> None:
        super().__init__(
            self._serve,
            endpoints=["the inherited socket"],
            ready_callable=self._listen,
            websocket_timeout=-1,
            websocket_max_message_size=0,  # BoundedWebSocket refuses with an error, where daphne hangs up
            websocket_max_frame_size=0,
            request_buffer_size=1 << 18,
        )
        self.endpoints: list[str] = []  # daphne's own way to adopt a socket knows only IPv4
        self._application, self._listener, self._on_ready = application, listener, on_ready

    def _listen(self) -> None:
        self.ws_factory.protocol = BoundedWebSocket
        self.ws_factory.closeHandshakeTimeout = CLOSE_SECONDS
        with socket.socket(fileno=self._listener) as inherited:
            reactor.adoptStreamPort(self._listener, inherited.family, BoundedRequestFactory(self))
        self._on_ready()

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> Any:
        scope["connection"] = protocol
        return super().create_application(protocol, scope)

    def _serve(self, scope: dict[str, Any], receive: Any, send: Any) -> Any:
        scope["extensions"] = {"send_at_once": getattr(scope["connection"], "send_at_once", None)}
        return self._application(scope, scope.pop("connection").next_message, send)

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        await super().handle_reply(protocol, message)
        await protocol.pace()
