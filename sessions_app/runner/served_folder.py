"""The one folder that a runner serves, and all that a server can have done there."""

import os
from functools import lru_cache
from pathlib import Path

from sessions_app.common.strings import Json, to_json
from sessions_app.workspace.files.folder import within
from sessions_app.workspace.operations.table import operations
from sessions_app.workspace.operations.tool_calls import workspace_tools
from sessions_app.workspace.tracking.workspace import Workspace
from sessions_app.workspace.types import WorkspaceError

from .protocol import LARGEST_MESSAGE, Malformed, OperationRequest, annotations_of, checked
from .reporting import say

FULL_REFUSED = (
    "This session has FULL permission, which the user's runner does not allow. Tell the user to restart "
    "`retinue connect` with --allow-full, or to start a session with another permission level."
)
MANNERS = {"network": "with network", "hosts": "with more hosts", "background": "in the background"}


class ServedFolder:
    def __init__(self, top: str, home: Path, allow_full: bool) -> None:
        self.top, self.home, self.allow_full = top, home, allow_full
        self._open = lru_cache(64)(lambda folder: Workspace(Path(folder), home / "tracking", hidden=[home]))

    def folder_for(self, workspace: str) -> str | None:
        """The workspace's real path, if this runner serves it. Ask for each call, as symlinks change."""
        try:
            folder = os.path.realpath(os.path.join(self.top, os.path.expanduser(workspace)))
        except (OSError, ValueError):
            return None
        if not within(folder, self.top) or within(folder.lower(), str(self.home).lower()):
            return None
        # With its root in there, a workspace would not know git's hooks for what they are.
        return None if ".git" in folder[len(self.top) :].lower().split("/") else folder

    async def perform(self, call: OperationRequest) -> Json:
        try:
            reply = {"result": await self._perform(call)}
        except (WorkspaceError, Malformed) as error:
            say(f"Refused: {error}")
            return {"error": str(error)}
        except Exception as error:  # or else the session would wait for ever
            say(f"{call['operation']} failed: {error!r}")
            return {"error": f"The runner met an internal error ({type(error).__name__})."}
        if len(to_json(reply).encode()) > LARGEST_MESSAGE - 1024:
            return {"error": f"The result is over the {LARGEST_MESSAGE >> 20} MiB that a runner can send."}
        return reply

    async def _perform(self, call: OperationRequest) -> object:
        operation = call["operation"]
        if not (function := operations().get(operation)):
            raise WorkspaceError(f"This runner has no operation {operation[:40]!r}.")
        if not (folder := self.folder_for(call["workspace"])):
            raise WorkspaceError(f"This runner does not serve {call['workspace']}.")
        shapes = annotations_of(function)
        arguments = {name: checked(value, shapes.get(name)) for name, value in call["arguments"].items()}
        if arguments.get("access") == "FULL" and not self.allow_full:
            raise WorkspaceError(FULL_REFUSED)
        if operation == "call":
            say(_describe(arguments["tool"], arguments["arguments"]))
        elif operation in ("merge", "undo"):
            say(f"{operation} in {folder}")
        return await function(self._open(folder), **arguments)


def _describe(tool: str, arguments: Json) -> str:
    known = workspace_tools().get(tool)
    subject = arguments.get(known.label.subject) if known else ""
    manner = "".join(f" ({words})" for name, words in MANNERS.items() if arguments.get(name))
    return f"{tool}{manner}: {subject}"
