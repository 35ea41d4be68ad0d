"""One connection to one server, from its start to its end. Importing this imports the SDK."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any

import anyio
from mcp import Client, types
from mcp.client.subscriptions import ListenNotSupportedError
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from sessions_app.common.release import VERSION
from sessions_app.common.strings import Json, storable, storable_json
from sessions_app.mcp_client import specs
from sessions_app.mcp_client.config import redact, timeout_of
from sessions_app.mcp_client.results import McpAnswer, answer_of
from sessions_app.mcp_client.transports import Http, Stdio

MAX_PAGES = 1000
MAX_TOOLS = 1000
MAX_INSTRUCTION_CHARS = 8000
LISTEN_AGAIN_SECONDS = 5
# A short limit on calls must not stop a server from starting.
MIN_START_SECONDS = 30

logger = logging.getLogger(__name__)


class Connection:
    """Lists a server's tools and calls them. Its own task holds the client, which no caller can cancel."""

    def __init__(self, name: str, config: Json, on_listed: Callable[[specs.Listing], None]) -> None:
        self.name, self.config, self._on_listed = name, config, on_listed
        self.settled = asyncio.Event()  # it is ready, or never will be
        self.failure = ""  # why it never became ready
        self.retired = False  # it takes no new calls, and closes after the last
        self._transport = Http(config) if "url" in config else Stdio(config, self.retire)
        self._client: Client | None = None
        self._users = 0
        self._odd_tools: list[str] = []  # why each was left out of the latest listing
        self._changed = asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + self._start_seconds)
        self.task = asyncio.create_task(self._run(), context=Context())

    @property
    def _start_seconds(self) -> float:
        return max(timeout_of(self.config), MIN_START_SECONDS)

    def retire(self) -> None:
        self.retired = True
        if not self._users:
            self.close()

    def close(self) -> None:
        self.retired = True
        self._scope.cancel()

    async def call(self, tool: str, arguments: Json) -> McpAnswer:
        self._users += 1
        # The SDK may take seconds to withdraw a request, which a cancelled caller must not wait for.
        attempt = asyncio.create_task(self._attempt(tool, arguments))
        attempt.add_done_callback(self._release)
        seconds = timeout_of(self.config)
        try:
            await asyncio.wait([attempt, self.task], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if attempt.done():
                answer = attempt.result()
            elif self._client is None:
                answer = self._unsent(self.failure or f"it did not start within {seconds:g} seconds")
            else:
                ended = "its connection closed" if self.task.done() else f"no answer in {seconds:g} seconds"
                answer = self._lost(ended)
        finally:
            attempt.cancel()
        return answer._replace(text=redact(answer.text, self.config)) if answer.failed else answer

    def _release(self, _: object) -> None:
        self._users -= 1
        if self.retired:
            self.retire()

    async def _attempt(self, tool: str, arguments: Json) -> McpAnswer:
        await self.settled.wait()
        if self._client is None:
            return self._unsent(self.failure)
        try:
            # Unlike the client's own call_tool, the session's never sends a call again.
            result = await self._client.session.call_tool(tool, storable_json(arguments))
        except Exception as error:
            broken = isinstance(error, ConnectionClosedError) or self._transport.cause()
            if broken:
                return self._lost(self._cause(error))
            return McpAnswer(f"The call to MCP server {self.name} failed: {self._cause(error)}", True)
        return await asyncio.to_thread(answer_of, result)

    def _unsent(self, cause: str) -> McpAnswer:
        return McpAnswer(f"MCP server {self.name} is unavailable, so the call was not sent: {cause}", True)

    def _lost(self, cause: str) -> McpAnswer:
        self.retire()
        return McpAnswer(
            f"MCP server {self.name} failed: {cause}. The call may have taken effect, so check before "
            "you repeat it. The next call reconnects.",
            True,
        )

    async def _run(self) -> None:
        error: Exception = TimeoutError(f"it did not start within {self._start_seconds:g} seconds")
        try:
            with self._scope:
                async with Client(
                    self._transport.open(),
                    message_handler=self._notice,
                    client_info=types.Implementation(name="retinue", version=VERSION),
                    validate_tool_results=False,
                    cache=None,
                    middleware=[self._drop_odd_tools],
                ) as client:
                    await self._list_tools(client)
                    self._client, self._scope.deadline = client, math.inf
                    self.settled.set()
                    async with anyio.create_task_group() as tasks:
                        tasks.start_soon(self._listen, client)
                        await self._follow_changes(client)
            if self.retired:
                error = ConnectionError("the connection was closed")
        except Exception as raised:
            error = raised
        finally:
            self.retired = True
            if self._client is None:
                self.failure = redact(self._cause(error), self.config)[:1000]
            self.settled.set()
        if self.failure or self._transport.cause() not in ("", "it exited with status 0"):
            output = redact(self._transport.output(), self.config)[-2000:]
            logger.warning("MCP server %s ended: %r. Its last output: %r", self.name, self.failure, output)

    async def _list_tools(self, client: Client) -> None:
        tools: list[types.Tool] = []
        cursor, self._odd_tools = None, []
        for _ in range(MAX_PAGES):
            try:
                page = await client.list_tools(cursor=cursor)
            except MCPError as error:
                if error.code != types.METHOD_NOT_FOUND or client.server_capabilities.tools:
                    raise
                page = types.ListToolsResult(tools=[])  # It offers only prompts or resources.
            tools += page.tools
            cursor = page.next_cursor
            if len(tools) > MAX_TOOLS:
                break
            if not cursor:
                instructions = storable(client.instructions or "").strip()[:MAX_INSTRUCTION_CHARS]
                self._on_listed(
                    specs.Listing(specs.describe(self.name, tools), instructions, self._odd_tools[:20])
                )
                return
        raise ValueError(f"it lists more than {MAX_TOOLS:,} tools or {MAX_PAGES:,} pages")

    async def _drop_odd_tools(self, message: Any, send: Callable[[Any], Awaitable[Json]]) -> Json:
        result = await send(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        tools, problems = specs.usable_tools(result["tools"])
        self._odd_tools += problems
        return result | {"tools": tools}

    async def _listen(self, client: Client) -> None:
        """Ask to hear of changes to the tools. Servers before the 2026 protocol tell unasked."""
        offered = client.server_capabilities.tools
        while offered and offered.list_changed:
            try:
                async with client.listen(tools_list_changed=True) as changes:
                    self._changed.set()  # what changed before the stream opened is not sent again
                    async for _ in changes:
                        self._changed.set()
            except ListenNotSupportedError:
                return
            except Exception:
                logger.debug("MCP server %s dropped the stream of its changes.", self.name)
            await asyncio.sleep(LISTEN_AGAIN_SECONDS)

    async def _notice(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed.set()

    async def _follow_changes(self, client: Client) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            try:
                with anyio.fail_after(timeout_of(self.config)):
                    await self._list_tools(client)
            except Exception:
                self.retire()  # The calls under way go on, and the next connection lists again.

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        own, seen = str(error) or type(error).__name__, self._transport.cause()
        if not seen or isinstance(error, TimeoutError | ValueError):
            return own
        return seen if isinstance(error, ConnectionClosedError | ConnectionError) else f"{own} ({seen})"
