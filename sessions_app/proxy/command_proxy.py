"""The proxy through which a sandboxed command reaches the allowed hosts, and nothing else.

Each command has its own, which listens on the sandbox's localhost and connects from the machine's network.
All of them run on one thread, so that no download or hostile request blocks the agents' event loop.
"""

import asyncio
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from http import HTTPStatus

import h11
from yarl import URL

from sessions_app.common.addresses import AddressRefused, is_localhost, parse_address
from sessions_app.common.checked_requests import checked_route
from sessions_app.common.hosts import (
    Allowlist,
    HostNotAllowed,
    HostPolicy,
    HostRule,
    destination_of,
    parse_rule,
)

from . import relay
from .relay import HttpPeer, Streams

MOST_CONNECTIONS = 128  # of one command; more wait their turn
MOST_REPORTED = 20
SECONDS_TO_CONNECT = 60
USER = "retinue"
NOT_ALLOWED = "It is not an allowed host. To ask the user for it, name it in `hosts`."
NOT_LISTENING = "Nothing listens there in the sandbox, and the machine's own port is not an allowed host."
NO_PASSWORD = (
    "It is allowed for this call alone, and the program did not send the password in $https_proxy. "
    "The user can allow it for the session."
)


class CommandProxy:
    """`new_socket` makes a socket inside the command's network namespace. Call `close` when it has ended."""

    def __init__(self, policy: HostPolicy, new_socket: Callable[[], socket.socket]) -> None:
        self._policy, self._new_socket = policy, new_socket
        # Other commands share this localhost and could find the port, so a call's own hosts need a password.
        self._password = secrets.token_hex(16)
        self._problems: dict[str, str] = {}  # by host, until they are reported
        self._refused: dict[str, None] = {}
        self._lock = threading.Lock()
        self._listener = new_socket()
        self._listener.setblocking(False)
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen(socket.SOMAXCONN)
        self._port = self._listener.getsockname()[1]
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = _proxy_loop()
        self._loop.call_soon_threadsafe(self._watch_listener)

    @property
    def variables(self) -> dict[str, str]:
        """What makes programs use this proxy."""
        credentials = f"{USER}:{self._password}@" if self._policy["this_call"] else ""
        url = f"http://{credentials}127.0.0.1:{self._port}"
        # Most programs ignore a port in no_proxy. So if one port of the machine's localhost is allowed, all
        # come here, and those that are not allowed are sent back into the sandbox.
        direct = "" if any(map(_is_loopback, self._allowed.rules)) else "localhost,127.0.0.1,::1,0.0.0.0"
        variables = {"http_proxy": url, "https_proxy": url, "no_proxy": direct}
        variables |= {name.upper(): value for name, value in variables.items()}
        return variables | {"YARN_HTTP_PROXY": url, "YARN_HTTPS_PROXY": url, "NODE_USE_ENV_PROXY": "1"}

    @property
    def refused_hosts(self) -> list[str]:
        with self._lock:
            return list(self._refused)

    def take_report(self) -> str:
        """A line for each host that was not reached since the last report."""
        with self._lock:
            problems, self._problems = self._problems, {}
        return "".join(f"[Could not reach {host}. {why}]\n" for host, why in problems.items())

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stop)

    @cached_property
    def _allowed(self) -> Allowlist:
        return Allowlist(self._policy)

    @cached_property
    def _allowed_without_password(self) -> Allowlist:
        return Allowlist(self._policy | {"this_call": []})

    def _watch_listener(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener, self._accept)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except BlockingIOError:
            return
        except OSError:  # such as too many open files, which trying again at once would not mend
            self._loop.remove_reader(self._listener)
            self._loop.call_later(1, self._watch_listener)
            return
        task = self._loop.create_task(self._serve(connection))
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        if len(self._tasks) >= MOST_CONNECTIONS:
            self._loop.remove_reader(self._listener)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        self._watch_listener()

    def _stop(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.remove_reader(self._listener)
            self._listener.close()
        for task in self._tasks:
            task.cancel()

    async def _serve(self, connection: socket.socket) -> None:
        with ExitStack() as opened:
            client = HttpPeer(h11.SERVER, Streams(*await asyncio.open_connection(sock=connection)))
            opened.callback(client.streams.writer.transport.abort)
            try:
                await self._handle(client, opened)
                client.streams.writer.close()
                await client.streams.writer.wait_closed()
            except* (OSError, h11.ProtocolError):
                pass  # one side hung up or broke the protocol, which the other sees as a closed connection

    async def _handle(self, client: HttpPeer, opened: ExitStack) -> None:
        async with asyncio.timeout(SECONDS_TO_CONNECT):
            request = await client.receive()
        if not isinstance(request, h11.Request):
            return None
        try:
            destination, url = _target_of(request)
        except ValueError:
            return await client.answer(HTTPStatus.BAD_REQUEST, "Send CONNECT HOST:PORT, or an http:// URL.")
        host = destination.short
        sent = dict(request.headers).get(b"proxy-authorization", b"")
        has_password = secrets.compare_digest(sent, relay.basic_credentials(USER, self._password))
        allowed = self._allowed if has_password else self._allowed_without_password
        if self._allowed.allows(destination) and not allowed.allows(destination):
            challenge = [(b"Proxy-Authenticate", b'Basic realm="Retinue"')]  # git sends it only when asked
            self._note(host, NO_PASSWORD)
            return await client.answer(HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, NO_PASSWORD, challenge)
        try:
            async with asyncio.timeout(SECONDS_TO_CONNECT):
                streams, proxy = await self._connect(destination, "http" if url else "https", allowed)
                opened.callback(streams.writer.transport.abort)
                server = HttpPeer(h11.CLIENT, streams)
                if proxy and not url:
                    await relay.open_tunnel(server, destination, proxy)
        except AddressRefused as refusal:
            why = _explain(refusal, destination)
            self._note(host, why, refused=True)
            return await client.answer(HTTPStatus.FORBIDDEN, f"{host} was refused. {why}")
        except (OSError, ValueError, h11.ProtocolError) as error:
            why = f"It is allowed, but the connection failed: {str(error) or 'it timed out'}."
            self._note(host, why)
            return await client.answer(HTTPStatus.BAD_GATEWAY, f"Could not reach {host}. {why}")
        with self._lock:
            self._problems.pop(host, None)
            self._refused.pop(host, None)
        if url:
            return await relay.forward(client, server, request, url, proxy)
        await client.receive()  # the end of the CONNECT request, after which come the tunnel's bytes
        return await relay.tunnel(client, server)

    async def _connect(
        self, destination: HostRule, scheme: str, allowed: Allowlist
    ) -> tuple[Streams, str | None]:
        """Give the connection, and the machine's proxy if that is what it leads to."""
        port = destination.port or 0
        if _is_loopback(destination) and not allowed.allows(destination) and port != self._port:
            with suppress(OSError):
                return await self._connect_inside(port), None
        route = await checked_route(scheme, destination, allowed.widest_scope(destination))
        return await relay.connect(route, port), route.proxy

    async def _connect_inside(self, port: int) -> Streams:
        inside = await asyncio.to_thread(self._new_socket)
        with ExitStack() as unless_connected:
            unless_connected.enter_context(inside).setblocking(False)
            await self._loop.sock_connect(inside, ("127.0.0.1", port))
            unless_connected.pop_all()
        return Streams(*await asyncio.open_connection(sock=inside))

    def _note(self, host: str, why: str, *, refused: bool = False) -> None:
        with self._lock:
            if len(self._problems) < MOST_REPORTED:
                self._problems[host] = why
            if refused and len(self._refused) < MOST_REPORTED:
                self._refused[host] = None


def _target_of(request: h11.Request) -> tuple[HostRule, URL | None]:
    """The destination, and the URL unless the request is for a tunnel. Raises ValueError."""
    target = request.target.decode()
    if request.method == b"CONNECT":
        destination = parse_rule(target)
        if destination.wildcard or not destination.port:
            raise ValueError(target)
        return destination, None
    if not target.lower().startswith("http://"):
        raise ValueError(target)
    destination = destination_of(target)
    return destination, URL(target, encoded=True).with_host(destination.host)


def _explain(refusal: AddressRefused, destination: HostRule) -> str:
    if not isinstance(refusal, HostNotAllowed):
        return str(refusal)
    return NOT_LISTENING if _is_loopback(destination) else NOT_ALLOWED


def _is_loopback(rule: HostRule) -> bool:
    address = parse_address(rule.host)
    return (address.is_loopback or address.is_unspecified) if address else is_localhost(rule.host)


@cache
def _proxy_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.SelectorEventLoop()
    threading.Thread(target=loop.run_forever, name="proxy", daemon=True).start()
    return loop
