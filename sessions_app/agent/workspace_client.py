"""Where a session's tools work: a workspace on this server, or one behind its user's runner."""

from typing import Any

from pydantic import BaseModel

from sessions_app.actions import runner
from sessions_app.common.errors import ToolError
from sessions_app.common.strings import Json
from sessions_app.models import Briefing, Mode, Permission, Session, Wait
from sessions_app.resources.server_folders import open_workspace
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.types import Change, Merge, Outcome, Survey, WorkspaceError

from .journal import Journal, Waiting


def failure(error: Exception) -> Outcome:
    return Outcome(text=str(error), failed=True, changes=[], seen={})


class Place:
    """A `key` names an operation, so that a runner does it once however often it is asked."""

    def __init__(self, session: Session, journal: Journal) -> None:
        self.is_remote = session.execution_mode == Mode.LOCAL
        self._session, self._journal = session, journal
        self._own = {"author": session.uid, "copy": session.copy}

    def has_sandbox(self, briefing: Briefing) -> bool:
        return briefing.facts["survey"]["has_sandbox"] if self.is_remote else bubblewrap.is_available()

    async def survey(self, key: str) -> Survey:
        return await self._do(key, "survey", {})

    async def call(
        self, key: str, tool: str, arguments: BaseModel, seen: dict[str, str], unsandboxed: bool = False
    ) -> Outcome:
        level = self._session.permission_level
        request = {
            "key": key,
            "tool": tool,
            "arguments": arguments.model_dump(),
            "access": "READ_WRITE" if level == Permission.ASK else str(level),
            "seen": {} if tool == "shell" else seen,
            "unsandboxed": unsandboxed,
        }
        return await self._outcome(key, "call", request | self._own)

    async def settle(self, key: str) -> Outcome:
        return await self._outcome(f"{key}-settle", "settle", {"key": key} | self._own)

    async def preview(self, key: str, tool: str, arguments: BaseModel) -> str:
        request = {"tool": tool, "arguments": arguments.model_dump(), "copy": self._session.copy}
        try:
            return await self._do(f"{key}-preview", "preview", request)
        except WorkspaceError as error:
            raise ToolError(str(error)) from None

    async def isolate(self, key: str) -> None:
        await self._do(key, "isolate", {"copy": self._session.copy})

    async def merge(self, key: str) -> Merge:
        return await self._do(key, "merge", {"key": key} | self._own)

    async def shelve(self, key: str) -> str:
        return await self._do(key, "shelve", self._own)

    async def undo(self, owed: Json) -> list[Change] | None:
        """None if it is refused."""
        try:
            return await self._do(owed["key"], "undo", owed["arguments"])
        except WorkspaceError:
            return None

    async def _outcome(self, key: str, operation: str, arguments: Json) -> Outcome:
        try:
            return await self._do(key, operation, arguments)
        except WorkspaceError as error:
            return failure(error)

    async def _do(self, key: str, operation: str, arguments: Json) -> Any:
        if not self.is_remote:
            return await getattr(open_workspace(self._session.workspace), operation)(**arguments)
        answer = await self._journal.write(runner.ask, key, operation, arguments)
        if answer is None:
            raise Waiting(Wait.RUNNER)
        return runner.result_of(answer)
