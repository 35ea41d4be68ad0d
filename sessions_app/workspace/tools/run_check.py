"""Runs a subagent's check. No model is offered this: people see, and approve, a `shell` call in its place."""

import time
from dataclasses import replace

from sessions_app.common.strings import to_json
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.tool import Kind, Tool
from sessions_app.workspace.copies.check_queue import CheckTicket
from sessions_app.workspace.copies.checks import Check
from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.tracking.workspace import checked
from sessions_app.workspace.types.outcomes import Outcome

from . import shell
from .command_run import CommandRun
from .confinement import CommandLine
from .handling import WorkspaceCall, WorkspaceHandler

TIMEOUT_SECONDS = 3600


class RunCheck(Arguments):
    """Run a command on a subagent's work, and merge the work of a private copy if it passes."""

    command: str
    merge_key: str = ""  # under which its private copy's merge is recorded
    hold: bool = False
    kept_copy: str = ""  # the copy to check, if its agent has ended and so does not make this call

    def as_shell(self) -> shell.Shell:
        return shell.Shell.model_validate({"command": self.command})


async def run_check(call: WorkspaceCall, wanted: RunCheck) -> Outcome:
    sandboxed = shell.is_sandboxed(call)
    line = CommandLine(wanted.command, "", sandboxed, False)

    async def run(folder: Folder, number: int) -> Outcome:
        """Unlike a model's command, it does not move to the background when a message comes."""
        key = call.key if number == 1 else f"{call.key}-{number}"
        return await CommandRun(
            replace(call, folder=folder, key=key), line, TIMEOUT_SECONDS, background=False
        ).task

    if not (copy := wanted.kept_copy or call.folder.copy):
        return await run(call.folder, 1)
    terms = to_json([wanted.command, call.family, call.access, sandboxed, call.hosts])
    ticket = CheckTicket(
        checked(call.key), wanted.merge_key, call.author, copy, terms, time.time_ns(), bool(wanted.kept_copy)
    )
    return await Check(call.workspace, ticket, run).finish(lands=not wanted.hold)


TOOL = Tool(
    name="run_check",
    arguments=RunCheck,
    kind=Kind.COMMAND,
    offered=lambda agent: False,
    approval=lambda wanted, rights: shell.needs_approval(wanted.as_shell(), rights),
    label=shell.TOOL.label,
    handler=WorkspaceHandler(run_check),
)
