"""Asks for operations on a session's workspace, which is on this server or behind its user's runner."""

from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from sessions_app.actions import runner
from sessions_app.common.errors import ToolError
from sessions_app.common.hosts import NO_HOSTS
from sessions_app.models import Briefing, Mode, Permission, Session, Wait
from sessions_app.models.formats import OpenCall
from sessions_app.resources.server_folders import open_workspace
from sessions_app.tooling.approval import ApprovalReason
from sessions_app.workspace.files.folder import within
from sessions_app.workspace.operations import tool_calls
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.tracking.workspace import Workspace
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import UNKNOWN_CALLER, Access, Caller, Outcome, outcome

from .journal import Journal, Waiting
from .quick_answers import QuickAnswers

P = ParamSpec("P")
T = TypeVar("T")
ACCESS: dict[str, Access] = {
    Permission.READ_ONLY: "READ_ONLY",
    Permission.ASK: "READ_WRITE",
    Permission.READ_WRITE: "READ_WRITE",
    Permission.FULL: "FULL",
}


class WorkspaceClient:
    def __init__(self, session: Session, journal: Journal, quick_answers: QuickAnswers) -> None:
        self.is_remote = session.execution_mode == Mode.LOCAL
        self._session, self._journal, self._quick_answers = session, journal, quick_answers

    async def perform(
        self,
        key: str,
        operation: Callable[Concatenate[Workspace, P], Awaitable[T]],
        /,
        *args: P.args,
        **arguments: P.kwargs,
    ) -> T:
        """Give an operation's result, or raise its WorkspaceError, or Waiting while a runner has it.

        A runner does it once for its `key`, however often it is asked.
        """
        if not self.is_remote:
            return await operation(open_workspace(self._session.workspace), *args, **arguments)
        answer = await self._journal.write(runner.ask, key, operation.__name__, to_jsonable_python(arguments))
        answer = answer or await self._quick_answers.wait_for(self._session.pk, key)
        if answer is None:
            raise Waiting(Wait.RUNNER)
        return runner.result_of(answer)

    def has_sandbox(self, briefing: Briefing) -> bool:
        return briefing.facts["survey"]["has_sandbox"] if self.is_remote else bubblewrap.is_available()

    async def call(
        self,
        key: str,
        tool: str,
        arguments: BaseModel,
        seen: dict[str, str],
        progress: OpenCall,
        caller: Caller = UNKNOWN_CALLER,
    ) -> Outcome:
        """Run a tool beside the files. `progress` says what a person has approved."""
        session = self._session
        called = self.perform(
            key,
            tool_calls.call,
            key=key,
            author=session.uid,
            copy=session.copy,
            tool=tool,
            arguments=arguments,
            access=ACCESS[session.permission_level],
            seen=seen,
            unsandboxed=progress.get("asked") == ApprovalReason.NO_SANDBOX,
            family=progress.get("family") or await self._family_for(arguments),
            caller=caller,
            checkpoint=progress.get("checkpoint", 0),
            hosts=progress.get("hosts", NO_HOSTS),
            wants_output=progress["position"] is None and tool == "shell",  # as a workflow's script does
        )
        return await _failure_as_outcome(called)

    async def _family_for(self, arguments: BaseModel) -> str:
        """For a read, which needs its family's name only to find a file in the sandbox's own folders."""
        session, path = self._session, getattr(arguments, "path", None) or ""
        if session.root_id == session.pk or not path.startswith("/") or within(path, session.workspace):
            return ""
        return await self._journal.write(lambda tx, locked: tx.root(locked).uid)

    async def settle(self, key: str) -> Outcome:
        """Find out what became of a call that was started, and whose end was not saved."""
        session = self._session
        settled = self.perform(
            f"{key}-settle", tool_calls.settle, key=key, author=session.uid, copy=session.copy
        )
        return await _failure_as_outcome(settled)

    async def preview(self, key: str, tool: str, arguments: BaseModel) -> str:
        try:
            return await self.perform(
                f"{key}-preview",
                tool_calls.preview,
                key=key,
                tool=tool,
                arguments=arguments,
                copy=self._session.copy,
            )
        except WorkspaceError as error:
            raise ToolError(str(error)) from None


async def _failure_as_outcome(operation: Awaitable[Outcome]) -> Outcome:
    try:
        return await operation
    except WorkspaceError as error:
        return outcome(str(error), failed=True)
