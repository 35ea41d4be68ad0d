"""The SDK's transports, each with its own account of why a server failed."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
from mcp import StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import get_default_environment, stdio_client
from mcp.client.streamable_http import streamable_http_client
from yarl import URL

from sessions_app.common import outbound
from sessions_app.common.strings import Json
from sessions_app.mcp_client import keeper

MAX_STDERR_BYTES = 64 * 1024
MAX_EVENT_BYTES = 64 * 1024 * 1024

# These would log addresses and whatever a server wrote, secrets included. Failures are logged redacted.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("mcp").propagate = False
logging.getLogger("httpx2").setLevel(logging.WARNING)


class Stdio:
    def __init__(self, config: Json, on_exit: Callable[[], None]) -> None:
        self._config, self._on_exit = config, on_exit
        self._stderr = b""

    def output(self) -> str:
        return self._stderr.decode(errors="replace").strip()

    def cause(self) -> str:
        _, found, cause = self.output().rpartition(keeper.LAST_WORD)
        return cause.partition("\n")[0] if found else ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        config, loop = self._config, asyncio.get_running_loop()
        if "cwd" in config and not os.path.isdir(config["cwd"]):
            raise NotADirectoryError(f"its cwd, {config['cwd']}, is not a folder")
        env = get_default_environment() | config.get("env", {})
        command = [config["command"], *config.get("args", [])]
        parameters = StdioServerParameters(
            command=sys.executable,
            args=["-I", "-S", keeper.__file__, str(os.getpid()), "=".join(env), *command],
            env=env,
            cwd=config.get("cwd"),
        )
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        loop.add_reader(reader, self._read_stderr, reader)
        try:
            with open(writer, "w") as errlog:
                async with stdio_client(parameters, errlog) as streams:
                    errlog.close()  # Now the pipe ends when the server does.
                    yield streams
        finally:
            self._read_stderr(reader)
            loop.remove_reader(reader)
            os.close(reader)

    def _read_stderr(self, reader: int) -> None:
        with suppress(BlockingIOError):
            data = os.read(reader, MAX_STDERR_BYTES)
            self._stderr = (self._stderr + data)[-MAX_STDERR_BYTES:]
            if not data:
                asyncio.get_running_loop().remove_reader(reader)
                self._on_exit()


class Http:
    def __init__(self, config: Json) -> None:
        self._config = config
        self._refusal = ""

    def output(self) -> str:
        return ""

    def cause(self) -> str:
        return self._refusal

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        client = await asyncio.to_thread(self._new_client)  # loading certificates blocks
        if self._config.get("type") == "sse":
            url = self._config["url"]
            async with sse_client(
                url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=MAX_EVENT_BYTES
            ) as streams:
                yield streams
            return
        transport = streamable_http_client(
            self._config["url"],
            http_client=client,
            max_sse_event_size=MAX_EVENT_BYTES,
            keep_open_on_network_error=True,
        )
        async with client, transport as streams:
            yield streams

    def _new_client(self) -> httpx2.AsyncClient:
        url = URL(self._config["url"])
        return httpx2.AsyncClient(
            headers=self._config.get("headers"),
            trust_env=False,  # httpx2 knows neither ranges in NO_PROXY nor REQUESTS_CA_BUNDLE
            proxy=outbound.proxy_for(url.scheme, url.host or "", url.port or 0),
            verify=outbound.tls_context(),
            timeout=None,  # the connection limits each call
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            event_hooks={"response": [self._note]},
        )

    async def _note(self, response: httpx2.Response) -> None:
        # The SDK's error leaves the status out.
        if response.request.method == "POST" or self._config.get("type") == "sse":
            status = f"it answered HTTP {response.status_code} {response.reason_phrase}"
            self._refusal = status if response.is_error else ""
