"""What the handler of a tool that works beside the files is given, on the server or in a runner."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.tracking.call_records import CallRecord
from sessions_app.workspace.tracking.workspace import Workspace, checked
from sessions_app.workspace.types.outcomes import Access, Outcome

A = TypeVar("A")


@dataclass(frozen=True, slots=True)
class WorkspaceCall:
    workspace: Workspace
    folder: Folder  # the workspace's own, or the agent's private copy
    key: str  # the same for this call in any run, and for no other
    author: str
    access: Access
    seen: dict[str, str]  # for a WRITE tool: fingerprints, by path, of the files that the author knows
    unsandboxed: bool  # a person has agreed that it runs although there is no sandbox

    @property
    def record(self) -> CallRecord:
        return CallRecord(self.workspace.home, checked(self.author), checked(self.key))


@dataclass(frozen=True)
class WorkspaceHandler(Generic[A]):
    """Either function may raise WorkspaceError or OSError, which the model then reads."""

    run: Callable[[WorkspaceCall, A], Awaitable[Outcome]]
    preview: Callable[[Workspace, Folder, A], Awaitable[str]] | None = None  # the diff that an approval shows
