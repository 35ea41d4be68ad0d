"""HTTP as the sandbox's proxy speaks it: tunnels, single forwarded requests, and its own answers."""

import asyncio
import base64
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple

import h11
from yarl import URL

from sessions_app.common.checked_requests import CheckedRoute
from sessions_app.common.hosts import HostRule
from sessions_app.common.outbound import tls_context

CHUNK = 1 << 16
SECONDS_FOR_EACH_ADDRESS = 10
HOP_HEADERS = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"upgrade")
Headers = Sequence[tuple[bytes, bytes]]


class Streams(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class HttpPeer:
    """One end of an HTTP/1.1 connection."""

    def __init__(self, role: Any, streams: Streams) -> None:
        self.http, self.streams = h11.Connection(role), streams

    async def receive(self) -> Any:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.streams.reader.read(CHUNK))
        return event

    async def send(self, event: Any) -> None:
        self.streams.writer.write(self.http.send(event) or b"")
        await self.streams.writer.drain()

    async def answer(self, status: HTTPStatus, text: str, headers: Headers = ()) -> None:
        body = f"Retinue: {text}\n".encode()
        framing = [(b"Content-Length", b"%d" % len(body)), (b"Connection", b"close")]
        headers = [(b"Content-Type", b"text/plain; charset=utf-8"), *framing, *headers]
        await self.send(h11.Response(status_code=status, reason=status.phrase, headers=headers))
        await self.send(h11.Data(body))


def basic_credentials(user: str, password: str) -> bytes:
    return b"Basic " + base64.b64encode(f"{user}:{password}".encode())


async def connect(route: CheckedRoute, port: int) -> Streams:
    """Connect to the machine's proxy, or else to the first of the checked addresses that answers."""
    if route.proxy:
        proxy = URL(route.proxy)
        if proxy.scheme not in ("http", "https"):
            raise ConnectionError(f"this machine's proxy is {proxy.scheme}, and only HTTP ones are supported")
        tls = tls_context() if proxy.scheme == "https" else None
        return Streams(*await asyncio.open_connection(proxy.host, proxy.port, ssl=tls))
    for address in route.addresses[:-1]:
        with suppress(OSError):
            async with asyncio.timeout(SECONDS_FOR_EACH_ADDRESS):
                return Streams(*await asyncio.open_connection(address, port))
    return Streams(*await asyncio.open_connection(route.addresses[-1], port))


async def open_tunnel(server: HttpPeer, destination: HostRule, proxy: str) -> None:
    """Ask the machine's proxy for a tunnel."""
    headers = [(b"Host", str(destination).encode()), *_proxy_headers(proxy)]
    await server.send(h11.Request(method="CONNECT", target=str(destination), headers=headers))
    await server.send(h11.EndOfMessage())
    status = getattr(await server.receive(), "status_code", 0)
    if not 200 <= status < 300:
        raise ConnectionError(f"this machine's proxy answered {status or 'nothing'}")


async def tunnel(client: HttpPeer, server: HttpPeer) -> None:
    """Copy bytes both ways, until both sides have finished."""
    await client.send(h11.Response(status_code=200, reason="Connection established", headers=[]))
    async with asyncio.TaskGroup() as copies:
        copies.create_task(_copy_bytes(client, server.streams.writer))
        copies.create_task(_copy_bytes(server, client.streams.writer))


async def forward(
    client: HttpPeer, server: HttpPeer, request: h11.Request, url: URL, proxy: str | None
) -> None:
    """Pass on one request and its answer. A second one on the connection could name another host."""
    headers = [(b"Host", str(url.host_port_subcomponent).encode()), *_end_to_end(request, b"host")]
    target = f"http://{url.host_port_subcomponent}{url.raw_path_qs}" if proxy else url.raw_path_qs
    await server.send(
        h11.Request(method=request.method, target=target, headers=headers + _proxy_headers(proxy))
    )
    await _until_first_ends(_copy_request_body(client, server), _copy_response(server, client))


async def _copy_bytes(source: HttpPeer, writer: asyncio.StreamWriter) -> None:
    writer.write(source.http.trailing_data[0])
    while chunk := await source.streams.reader.read(CHUNK):
        writer.write(chunk)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()
    else:
        writer.close()


async def _copy_request_body(client: HttpPeer, server: HttpPeer) -> None:
    """Returns only when the client hangs up, which abandons the request."""
    with suppress(ConnectionError):  # a server may answer early, and stop reading
        while client.http.their_state is h11.SEND_BODY:
            await server.send(await client.receive())
    while await client.streams.reader.read(CHUNK):
        pass


async def _copy_response(server: HttpPeer, client: HttpPeer) -> None:
    while server.http.their_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
        event = await server.receive()
        if isinstance(event, h11.Response):
            event = h11.Response(
                status_code=event.status_code, reason=event.reason, headers=_end_to_end(event)
            )
        await client.send(event)


async def _until_first_ends(*jobs: Awaitable[None]) -> None:
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _end_to_end(message: h11.Request | h11.Response, *dropped: bytes) -> list[tuple[bytes, bytes]]:
    """The headers to pass on, with a last one that closes the connection."""
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped += (b"content-length",)  # with both, the next hop could see a second request in the body
    kept = [pair for pair in message.headers.raw_items() if pair[0].lower() not in HOP_HEADERS + dropped]
    return [*kept, (b"Connection", b"close")]


def _proxy_headers(proxy: str | None) -> list[tuple[bytes, bytes]]:
    url = URL(proxy or "")
    if url.user is None and url.password is None:
        return []
    return [(b"Proxy-Authorization", basic_credentials(url.user or "", url.password or ""))]
