"""What the handler of a tool that works beside the files is given, on the server or in a runner."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from sessions_app.common.hosts import HostPolicy
from sessions_app.workspace.files.folder import Folder, within
from sessions_app.workspace.sandbox.lasting_folders import FamilyFolders
from sessions_app.workspace.tracking.call_records import CallRecord
from sessions_app.workspace.tracking.workspace import Workspace, checked
from sessions_app.workspace.types.outcomes import Access, Caller, Outcome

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
    family: str  # the uid of the main session, whose agents share a home folder, /tmp and localhost
    caller: Caller
    hosts: HostPolicy  # what it may reach through the proxy
    wants_output: bool = False  # the outcome is to hold a command's output by itself as well

    @property
    def record(self) -> CallRecord:
        return CallRecord(self.workspace.home, checked(self.author), checked(self.key))

    @property
    def family_folders(self) -> FamilyFolders:
        return FamilyFolders(self.workspace.home, checked(self.family))

    def locate(self, name: str) -> tuple[Folder, str]:
        """The folder in which to read a file, and its name there.

        That is the agent's own folder, unless the file is in its sandbox's /tmp or is saved output.
        """
        if os.path.isabs(name) and not within(os.path.normpath(name), self.folder.root):
            reader = self.author if self.access == "READ_ONLY" else ""
            if found := self.family_folders.find(os.path.normpath(name), self.folder.copy, reader):
                return found
        return self.folder, name


@dataclass(frozen=True)
class WorkspaceHandler(Generic[A]):
    """Either function may raise WorkspaceError or OSError, which the model then reads."""

    run: Callable[[WorkspaceCall, A], Awaitable[Outcome]]
    # Gives the diff that an approval shows. Its last argument is the call's key.
    preview: Callable[[Workspace, Folder, A, str], Awaitable[str]] | None = None
