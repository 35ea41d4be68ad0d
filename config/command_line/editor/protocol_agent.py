"""The methods that an editor calls. The protocol's SDK checks their parameters and finds them by name."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, TypeVar, cast

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, stdio_streams
from acp.core import DEFAULT_STDIO_BUFFER_LIMIT_BYTES, AgentSideConnection

from config.command_line.frontend.conversation_state import OpenConversation
from config.command_line.frontend.runtime import Runtime
from config.command_line.frontend.session_choice import SessionOptions, recent_sessions, session_numbered
from sessions_app.common.errors import NotFound, Rejected
from sessions_app.common.release import VERSION
from sessions_app.common.strings import Json
from sessions_app.models import Session
from sessions_app.resources.session_servers import set_servers

from .editor_input import mcp_entries
from .editor_session import EditorSession
from .selectors import select, selectors_of
from .translation import notice

P = ParamSpec("P")
T = TypeVar("T")
INVALID_PARAMS, NOT_FOUND = -32602, -32002
PAGE = 100
CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {"list": {}, "resume": {}},
}


def with_protocol_errors(method: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    @functools.wraps(method)
    async def checked(*args: P.args, **keywords: P.kwargs) -> T:
        try:
            return await method(*args, **keywords)
        except Rejected as error:
            raise RequestError(
                NOT_FOUND if isinstance(error, NotFound) else INVALID_PARAMS, str(error)
            ) from None

    return checked


class ProtocolAgent:
    _editor: Client

    def __init__(self, runtime: Runtime, options: SessionOptions) -> None:
        self._runtime, self._options = runtime, options
        self._open: dict[str, EditorSession] = {}
        self._is_leaving = False

    async def serve(self) -> None:
        """Answer on stdin and stdout until the editor closes them, or a signal comes."""
        reader, writer = await stdio_streams(limit=DEFAULT_STDIO_BUFFER_LIMIT_BYTES)
        connection = AgentSideConnection(cast(Agent, self), writer, reader, listening=False)
        endings = [
            asyncio.create_task(connection.listen()),
            asyncio.create_task(self._runtime.stopping.wait()),
        ]
        try:
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._is_leaving = True
            for task in endings:
                task.cancel()
            for session in list(self._open.values()):
                await session.close()
            await connection.close()

    def on_connect(self, editor: Client) -> None:
        self._editor = editor

    async def initialize(self, protocol_version: int, **_: Any) -> Json:
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": {"name": "retinue", "title": "Retinue", "version": VERSION},
            "agentCapabilities": CAPABILITIES,
            "authMethods": [],
        }

    @with_protocol_errors
    async def new_session(self, cwd: str, mcp_servers: list[Any] | None = None, **_: Any) -> Json:
        conversation = OpenConversation(self._runtime, _folder(cwd), self._options)
        return await self._open_session(conversation, mcp_servers, replay=False)

    @with_protocol_errors
    async def load_session(self, cwd: str, session_id: str, mcp_servers: list[Any] | None, **_: Any) -> Json:
        answer = await self._open_session(conversation := await self._earlier(session_id), mcp_servers, True)
        if conversation.folder != os.path.realpath(cwd):
            await self._open[answer["sessionId"]].send(
                notice(f"This session works in `{conversation.folder}`.")
            )
        return {name: answer[name] for name in ("modes", "configOptions")}

    @with_protocol_errors
    async def resume_session(self, session_id: str, mcp_servers: list[Any] | None, **_: Any) -> Json:
        answer = await self._open_session(await self._earlier(session_id), mcp_servers, replay=False)
        return {name: answer[name] for name in ("modes", "configOptions")}

    @with_protocol_errors
    async def list_sessions(self, cwd: str | None = None, cursor: str | None = None, **_: Any) -> Json:
        if cursor and not (cursor.isdecimal() and len(cursor) < 10):
            raise Rejected("The cursor is not one that session/list gave.")
        start, folder = int(cursor or 0), cwd and _folder(cwd)
        found: list[Session] = await self._runtime.call(
            lambda: list(recent_sessions(self._runtime.user, folder=folder)[start : start + PAGE + 1])
        )
        sessions = [
            {
                "sessionId": str(session.pk),
                "cwd": cwd or session.workspace,
                "title": session.title,
                "updatedAt": session.active_at.isoformat(),
            }
            for session in found[:PAGE]
        ]
        return {"sessions": sessions} | ({"nextCursor": str(start + PAGE)} if len(found) > PAGE else {})

    @with_protocol_errors
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> Json:
        await self._runtime.call(select, self._find(session_id).conversation, "mode", mode_id)
        return {}

    @with_protocol_errors
    async def set_config_option(self, config_id: str, session_id: str, value: str | bool, **_: Any) -> Json:
        session = await self._runtime.call(select, self._find(session_id).conversation, config_id, str(value))
        return {"configOptions": (await self._runtime.call(selectors_of, session))["configOptions"]}

    @with_protocol_errors
    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> Json:
        session = self._find(session_id)
        try:
            return {"stopReason": await session.prompt(prompt)}
        except asyncio.CancelledError:
            if not self._is_leaving:  # the editor has withdrawn the request, with $/cancel_request
                await session.cancel()
            raise

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._open.get(session_id):
            await session.cancel()

    def _find(self, session_id: str) -> EditorSession:
        if session_id not in self._open:
            raise NotFound(f"The session {session_id[:40]} is not open. Load it first.")
        return self._open[session_id]

    async def _earlier(self, session_id: str) -> OpenConversation:
        session = await self._runtime.call(session_numbered, session_id)
        return OpenConversation(self._runtime, session.workspace, self._options, session.pk)

    async def _open_session(
        self, conversation: OpenConversation, servers: list[Any] | None, replay: bool
    ) -> Json:
        entries = mcp_entries(servers or [], conversation.folder)
        session = await self._runtime.call(conversation.ready_session)
        await self._runtime.call(set_servers, session, entries)
        selectors = await self._runtime.call(selectors_of, session)
        opened = EditorSession(self._editor, conversation, session)
        if earlier := self._open.get(str(session.pk)):
            await earlier.close()
        self._open[str(session.pk)] = opened
        if replay:
            await opened.replay()
        opened.start()
        return {"sessionId": str(session.pk), **selectors}


def _folder(cwd: str) -> str:
    if not os.path.isabs(cwd) or not os.path.isdir(cwd):
        raise Rejected(f"cwd must be the absolute path of a folder, and {cwd[:200]} is not.")
    return os.path.realpath(cwd)
