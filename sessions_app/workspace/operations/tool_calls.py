"""Carrying out the calls of the tools that work beside the files."""

from functools import cache
from typing import Any

from pydantic import BaseModel, InstanceOf

from sessions_app.common.errors import ToolError
from sessions_app.common.hosts import NO_HOSTS, HostPolicy
from sessions_app.common.strings import Json
from sessions_app.tooling.arguments import validate
from sessions_app.tooling.discovery import tools_in
from sessions_app.tooling.tool import Tool
from sessions_app.workspace.tools.handling import WorkspaceCall, WorkspaceHandler
from sessions_app.workspace.tracking import commands
from sessions_app.workspace.tracking.call_records import CallRecord
from sessions_app.workspace.tracking.workspace import FAULTS, Workspace, checked
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import UNKNOWN_CALLER, Access, Caller, Outcome, outcome

from .private_copies import working_folder
from .table import operation

# A worker passes the arguments that it has validated. A runner gets JSON, and validates that itself.
GivenArguments = Json | InstanceOf[BaseModel]


@cache
def workspace_tools() -> dict[str, Tool[Any, WorkspaceHandler]]:
    return tools_in("sessions_app.workspace.tools")


@operation
async def call(
    workspace: Workspace,
    *,
    key: str,
    author: str,
    tool: str,
    arguments: GivenArguments,
    access: Access,
    seen: dict[str, str],
    copy: str = "",
    unsandboxed: bool = False,
    family: str = "",
    checkpoint: int = 0,
    caller: Caller = UNKNOWN_CALLER,
    hosts: HostPolicy = NO_HOSTS,
    wants_output: bool = False,
) -> Outcome:
    """Run a tool. A call with effects happens once for its key, and a repeat gives the same outcome."""
    wanted = None
    try:
        if family:
            workspace.note_checkpoint(author, family, checkpoint)
        handler, wanted = _look_up(tool, arguments)
        folder = await working_folder(workspace, copy)
        family = family or author
        made = WorkspaceCall(
            workspace, folder, key, author, access, seen, unsandboxed, family, caller, hosts, wants_output
        )
        return await handler.run(made, wanted)
    except (WorkspaceError, *FAULTS) as error:
        return outcome(workspace.explain(error, getattr(wanted, "path", None)), failed=True)


@operation
async def settle(workspace: Workspace, *, key: str, author: str, copy: str = "") -> Outcome:
    """Find the outcome and changes of a call that a crash or a cancel may have cut short."""
    return await commands.settle(workspace, CallRecord(workspace.home, checked(author), checked(key)), copy)


@operation
async def preview(
    workspace: Workspace, *, tool: str, arguments: GivenArguments, copy: str = "", key: str = ""
) -> str:
    """The diff that the call would make, or nothing for a tool that cannot tell."""
    handler, wanted = _look_up(tool, arguments)
    if not handler.preview:
        return ""
    return await handler.preview(workspace, await working_folder(workspace, copy), wanted, key)


def _look_up(name: str, arguments: GivenArguments) -> tuple[WorkspaceHandler, BaseModel]:
    if not (tool := workspace_tools().get(name)):
        raise WorkspaceError(f"There is no tool called {name}. Use one of {', '.join(workspace_tools())}.")
    try:
        return tool.handler, arguments if isinstance(arguments, BaseModel) else validate(
            name, tool.arguments, arguments
        )
    except ToolError as error:
        raise WorkspaceError(str(error)) from None
