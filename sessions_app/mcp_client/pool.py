"""The connections of one worker process, and the tools that they offer."""

import asyncio
import importlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from sessions_app.common.strings import Json, storable
from sessions_app.mcp_client.config import timeout_of
from sessions_app.mcp_client.results import McpAnswer
from sessions_app.mcp_client.specs import Listing, McpTool, with_unique_names

if TYPE_CHECKING:
    from sessions_app.mcp_client.connection import Connection

MAX_WAIT_SECONDS = 30
RETRY_SECONDS = 30
QUICK_SECONDS = 15
WATCH_SECONDS = 2

logger = logging.getLogger(__name__)


class McpOffer(NamedTuple):
    """What all the configured servers offer now."""

    tools: list[McpTool]
    instructions: dict[str, str]  # of each server that has started; empty if it gave none
    problems: list[str]


@dataclass(slots=True)
class _Server:
    name: str
    config: Json
    wait_until: float  # until when the start that is under way is waited for
    retry_at: float = 0
    connection: "Connection | None" = None
    listing: Listing | None = None  # kept through an outage, so that agents' tools stay the same
    failure: str = ""
    failed_quickly: bool = False

    def set_listing(self, listing: Listing) -> None:
        self.listing = listing


class McpPool:
    """Shares one connection to each server, on one event loop. No method raises on a server's account."""

    def __init__(self) -> None:
        # By name and configuration, so that a call made with an older one displaces nothing.
        self._servers: dict[tuple[str, bytes], _Server] = {}
        self._open: set[Connection] = set()
        self._loading: asyncio.Future[Any] | None = None
        self._watching: asyncio.Task[None] | None = None
        self._closed = False

    async def offer(self, servers: dict[str, Json], retry_now: bool = False) -> McpOffer:
        """Start these servers if need be, and say what they offer.

        A server that has failed is tried again after a pause, or with `retry_now`, at once. It is waited
        for again only if it failed quickly, so one that hangs delays no more than its first sessions.
        """
        if servers:
            await self._load_sdk()
        if self._closed:
            return McpOffer([], {}, [])
        wanted = [self._server(name, config) for name, config in sorted(servers.items())]
        starting = [server for server in wanted if server.listing is None]
        for server in starting:
            if retry_now or time.monotonic() >= server.retry_at:
                self._connect(server)
        problems = [problem for server in starting if (problem := await _wait_for_start(server))]
        listings = {server.name: server.listing for server in wanted if server.listing}
        return McpOffer(
            with_unique_names([tool for listing in listings.values() for tool in listing.tools]),
            {name: listing.instructions for name, listing in listings.items()},
            problems
            + [f"MCP server {name}: {why}" for name, each in listings.items() for why in each.problems],
        )

    async def call(self, server: str, config: Json, tool: str, arguments: Json) -> McpAnswer:
        """Call a tool. The call is sent at most once."""
        await self._load_sdk()
        if self._closed:
            return McpAnswer("The worker is stopping, so the call was not sent.", True)
        return await self._connect(self._server(server, config)).call(tool, arguments)

    def watch(self, configured: Callable[[], Awaitable[Iterable[tuple[str, Json]]]]) -> None:
        """From now on, close each server soon after `configured` stops giving its name and entry."""

        async def close_unwanted() -> None:
            while True:
                await asyncio.sleep(WATCH_SECONDS)
                # A server that is added while the database is being read is not in the answer, and must stay.
                if known := set(self._servers):
                    try:
                        self._keep_only(await configured(), among=known)
                    except Exception as error:
                        logger.warning("The MCP servers could not be read: %s", error)

        if not self._watching and not self._closed:
            self._watching = asyncio.create_task(close_unwanted(), context=Context())

    async def close(self) -> None:
        self._closed = True
        if self._watching:
            self._watching.cancel()
        for connection in self._open:
            connection.close()
        if self._open:
            await asyncio.wait([connection.task for connection in self._open])

    def _keep_only(self, servers: Iterable[tuple[str, Json]], among: set[tuple[str, bytes]]) -> None:
        """Forget all other servers `among` those. Each closes when its last call has ended."""
        wanted = {_key(name, config) for name, config in servers}
        for key in self._servers.keys() & among - wanted:
            if connection := self._servers.pop(key).connection:
                connection.retire()

    async def _load_sdk(self) -> None:
        if self._loading is None:
            module = "sessions_app.mcp_client.connection"
            self._loading = asyncio.ensure_future(asyncio.to_thread(importlib.import_module, module))
        await asyncio.shield(self._loading)

    def _server(self, name: str, config: Json) -> _Server:
        wait_until = time.monotonic() + min(timeout_of(config), MAX_WAIT_SECONDS)
        return self._servers.setdefault(_key(name, config), _Server(name, config, wait_until))

    def _connect(self, server: _Server) -> "Connection":
        from sessions_app.mcp_client.connection import Connection

        if server.connection and not server.connection.retired:
            return server.connection
        connection = server.connection = Connection(server.name, server.config, server.set_listing)
        started_at = time.monotonic()
        if server.failed_quickly:
            server.wait_until = started_at + min(timeout_of(server.config), QUICK_SECONDS)
        self._open.add(connection)

        def ended(_: object) -> None:
            self._open.discard(connection)
            if server.connection is connection:
                server.failure, server.wait_until = connection.failure, 0
                server.failed_quickly = time.monotonic() - started_at < QUICK_SECONDS

        connection.task.add_done_callback(ended)
        server.retry_at = time.monotonic() + RETRY_SECONDS
        return connection


def _key(name: str, config: Json) -> tuple[str, bytes]:
    return name, orjson.dumps(config, option=orjson.OPT_SORT_KEYS)


async def _wait_for_start(server: _Server) -> str:
    """Wait for what is left of a server's start, and return its problem, if it has one."""
    connection, seconds = server.connection, server.wait_until - time.monotonic()
    if connection and seconds > 0:
        with suppress(TimeoutError):
            await asyncio.wait_for(connection.settled.wait(), seconds)
    if server.listing is not None:
        return ""
    cause = (connection and connection.failure) or server.failure or "it has not answered yet"
    return storable(f"MCP server {server.name} is unavailable: {cause}")
