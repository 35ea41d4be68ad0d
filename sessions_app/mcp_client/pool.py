"""The connections of one worker process, and the tools that they offer."""

import asyncio
import importlib
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import orjson

from sessions_app.common.strings import Json, storable
from sessions_app.mcp_client.config import timeout_of
from sessions_app.mcp_client.specs import McpTool, with_unique_names

if TYPE_CHECKING:
    from sessions_app.mcp_client.connection import Connection

MAX_WAIT_SECONDS = 30
RETRY_SECONDS = 30


@dataclass(slots=True)
class _Server:
    name: str
    config: Json
    wait_until: float  # Only a server's first start is waited for.
    retry_at: float = 0
    connection: "Connection | None" = None
    tools: list[McpTool] | None = None  # Kept through an outage, so that agents' tools stay the same.
    failure: str = ""

    def set_tools(self, tools: list[McpTool]) -> None:
        self.tools = tools


class McpPool:
    """For use on one event loop. Neither method raises on a server's account."""

    def __init__(self) -> None:
        # By name and configuration, so that a call made with an older one displaces nothing.
        self._servers: dict[tuple[str, bytes], _Server] = {}
        self._open: set[Connection] = set()
        self._loading: asyncio.Future[Any] | None = None
        self._closed = False

    async def tools(self, servers: dict[str, Json]) -> tuple[list[McpTool], list[str]]:
        """The tools of all the configured servers, and problems. Any other server is closed."""
        if servers:
            await self._load_sdk()
        if self._closed:
            return [], []
        wanted = {_key(name, config): self._server(name, config) for name, config in sorted(servers.items())}
        for key, server in self._servers.items():
            if key not in wanted and server.connection:
                server.connection.retire()
        self._servers = dict(wanted)

        starting = []
        for server in wanted.values():
            if server.tools is None:
                if time.monotonic() >= server.retry_at:
                    self._connect(server)
                starting.append(server)
        problems = [problem for server in starting if (problem := await _first_start(server))]
        return with_unique_names(
            [tool for server in wanted.values() for tool in server.tools or ()]
        ), problems

    async def call(self, server: str, config: Json, tool: str, arguments: Json) -> tuple[str, bool]:
        """The result as bounded text, and whether the call failed. It is sent at most once."""
        await self._load_sdk()
        if self._closed:
            return "The worker is stopping, so the call was not sent.", True
        return await self._connect(self._server(server, config)).call(tool, arguments)

    async def close(self) -> None:
        self._closed = True
        for connection in self._open:
            connection.close()
        if self._open:
            await asyncio.wait([connection.task for connection in self._open])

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
        connection = server.connection = Connection(server.name, server.config, server.set_tools)
        self._open.add(connection)

        def ended(_: object) -> None:
            self._open.discard(connection)
            server.failure, server.wait_until = connection.failure, 0

        connection.task.add_done_callback(ended)
        server.retry_at = time.monotonic() + RETRY_SECONDS
        return connection


def _key(name: str, config: Json) -> tuple[str, bytes]:
    return name, orjson.dumps(config, option=orjson.OPT_SORT_KEYS)


async def _first_start(server: _Server) -> str:
    """Wait for what is left of a server's first start, and return its problem, if it has one."""
    connection, seconds = server.connection, server.wait_until - time.monotonic()
    if connection and seconds > 0:
        with suppress(TimeoutError):
            await asyncio.wait_for(connection.settled.wait(), seconds)
    if server.tools is not None:
        return ""
    cause = (connection and connection.failure) or server.failure or "it has not answered yet"
    return storable(f"MCP server {server.name} is unavailable: {cause}")
