"""The shell tool: one command, waited for or left to run in the background."""

import asyncio
import math
import stat

from pydantic import Field

from sessions_app.common.hosts import HostEntries
from sessions_app.common.strings import to_json
from sessions_app.tooling import approval
from sessions_app.tooling.approval import ApprovalReason, Rights
from sessions_app.tooling.arguments import PATH, Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all
from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.sandbox.process_files import count_processes
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome, outcome

from .command_run import CommandRun
from .confinement import CommandLine, shell_program
from .handling import WorkspaceCall, WorkspaceHandler

__all__ = ["TOOL", "Shell", "shell_program"]
DEFAULT_TIMEOUT = 600
MOST_PROCESSES = 32  # of one agent
MOVED = "The user wrote to you, so this command goes on in the background. Follow it with process_output."


class Shell(Arguments):
    """Run a command in a new shell, with no stdin or terminal. All that it starts ends with it."""

    command: str = Field(min_length=1)
    workdir: str = Field("", description=PATH)
    timeout_seconds: float | None = Field(
        None, gt=0, le=86_400, description="600, or none in the background."
    )
    background: bool = Field(False, description="For a server or watcher: gives a process_id at once.")
    hosts: HostEntries = Field([], description="Hosts it needs, or `registries`; the user is asked.")
    network: bool = Field(False, description="Only if `hosts` will not do; the user is asked.")


def needs_approval(wanted: Shell, rights: Rights) -> ApprovalReason | None:
    if rights.level != "FULL":
        if not rights.has_sandbox:
            return ApprovalReason.NO_SANDBOX
        if wanted.network:
            return ApprovalReason.NETWORK
    return approval.at_ask_level(wanted, rights)


def is_sandboxed(call: WorkspaceCall) -> bool:
    """Whether its commands run in a sandbox. Raises WorkspaceError if they may not run at all."""
    sandboxed = call.access != "FULL" and bubblewrap.is_available()
    if not (sandboxed or call.access == "FULL" or call.unsandboxed):
        raise WorkspaceError("This machine has no sandbox, so a command needs approval.")
    return sandboxed


async def shell(call: WorkspaceCall, wanted: Shell) -> Outcome:
    line = CommandLine(
        wanted.command, _workdir(call.folder, wanted.workdir), is_sandboxed(call), wanted.network
    )
    if wanted.background and count_processes(call.family_folders, call.author) >= MOST_PROCESSES:
        raise WorkspaceError(f"You have {MOST_PROCESSES} background processes. Stop one first.")
    timeout = wanted.timeout_seconds or (math.inf if wanted.background else DEFAULT_TIMEOUT)
    run = CommandRun(call, line, timeout, background=wanted.background)
    await _wait_for(run)
    answer = {"process_id": run.files.process_id}
    if run.in_background.is_set():
        return outcome(to_json(answer)) | {"in_background": True}
    if run.task.done():
        return run.task.result()
    try:
        run.move_to_background()
    except OSError:  # the disk is full, so the message has to wait
        return await run.task
    moved = answer | {"running": True, "note": MOVED, "output": run.text_so_far}
    return outcome(to_json(moved)) | {"in_background": True, "interrupted": True}


async def _wait_for(run: CommandRun) -> None:
    """Wait until it ends, moves to the background, or holds up a message. A cancel kills it."""
    events = [asyncio.create_task(event.wait()) for event in (run.in_background, run.running.interrupted)]
    try:
        await asyncio.wait([run.task, *events], return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError:
        run.task.cancel()
        await asyncio.wait([run.task])
        raise
    finally:
        for event in events:
            event.cancel()


def _workdir(folder: Folder, name: str) -> str:
    if not (path := folder.resolve(name) if name else ""):
        return ""
    if not ((status := folder.stat(path)) and stat.S_ISDIR(status.st_mode)):
        raise WorkspaceError(f"The workdir {name} is not a folder, so the command was not run.")
    return path


TOOL = Tool(
    name="shell",
    arguments=Shell,
    kind=Kind.COMMAND,
    offered=to_all,
    approval=needs_approval,
    label=Label(gettext_noop("Run"), "terminal", "command"),
    handler=WorkspaceHandler(shell),
    hosts=lambda wanted: wanted.hosts,
    command=lambda wanted: wanted.command,
    role_names=("bash",),
)
