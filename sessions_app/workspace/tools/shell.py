"""The shell tool: one command, and the head and tail of its output."""

import os
import re
import shutil
import tempfile
from contextlib import ExitStack
from functools import partial

from pydantic import Field

from sessions_app.common.hosts import HostEntries
from sessions_app.tooling import approval
from sessions_app.tooling.approval import ApprovalReason, Rights
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all
from sessions_app.workspace.files.editing import printable
from sessions_app.workspace.git import mounts
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.sandbox.processes import Process, Spawn, most_processes
from sessions_app.workspace.tracking.commands import TrackedCommand
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Access, Outcome, outcome

from .handling import WorkspaceCall, WorkspaceHandler

HEAD, TAIL = 10_000, 20_000
MOST_OUTPUT = 2 << 30
OWN_VARIABLES = (
    "RETINUE_",
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "DJANGO_SETTINGS_MODULE",
)
NO_TERMINAL = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
}
PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")

# The command comes on stdin, as an argument is limited to 128 KB. The echo shows that the shell has
# started, and fails if the worker died before bubblewrap could tie itself to it.
START = 'echo || exit; retinue_command=$(cat); exec </dev/null; eval "$retinue_command"'
LIMITS = "{{ ulimit -c 0; ulimit -u {threads}; echo 1000 >/proc/self/oom_score_adj; }} 2>/dev/null; "


class Shell(Arguments):
    """Run a command in a new shell in the workspace, with no stdin or terminal. Gives the exit code, and the head and tail of the output. Background processes and /tmp do not outlast it."""  # noqa: E501

    command: str = Field(min_length=1, description="The command line.")
    timeout_seconds: float = Field(600, gt=0, le=86_400, description="When to kill it.")
    hosts: HostEntries = Field([], description="Hosts it needs, or `registries`; the user is asked.")
    network: bool = Field(False, description="Only if `hosts` will not do; the user is asked.")


def shell_program() -> str:
    return shutil.which("bash", path=os.defpath) or shutil.which("bash") or "/bin/sh"


class Output:
    def __init__(self) -> None:
        self.head = self.tail = b""
        self.size = 0

    def add(self, chunk: bytes) -> str | None:
        self.size += len(chunk)
        room = HEAD - len(self.head)
        self.head += chunk[:room]
        self.tail = (self.tail + chunk[room:])[-TAIL:]
        return f"it printed more than {MOST_OUTPUT >> 30} GB" if self.size > MOST_OUTPUT else None

    def text(self) -> str:
        missing = self.size - len(self.head) - len(self.tail)
        gap = f"\n[{missing:,} bytes left out. To see them, send the output to a file.]\n" if missing else ""
        text = (self.head + gap.encode() + self.tail).decode(errors="replace")
        return printable(ESCAPES.sub("", text)).removeprefix("\n")


def needs_approval(wanted: Shell, rights: Rights) -> ApprovalReason | None:
    if rights.level != "FULL":
        if not rights.has_sandbox:
            return ApprovalReason.NO_SANDBOX
        if wanted.network:
            return ApprovalReason.NETWORK
    return approval.at_ask_level(wanted, rights)


async def shell(call: WorkspaceCall, wanted: Shell) -> Outcome:
    sandboxed = call.access != "FULL" and bubblewrap.is_available()
    if not (sandboxed or call.access == "FULL" or call.unsandboxed):
        raise WorkspaceError("This machine has no sandbox, so a command needs approval.")
    may_write = call.access != "READ_ONLY" or not sandboxed
    command = TrackedCommand(
        call.workspace, call.record, call.folder, wanted.command, sandboxed=sandboxed, may_write=may_write
    )
    return await command.run(partial(_execute, call, wanted, sandboxed))


async def _execute(call: WorkspaceCall, wanted: Shell, sandboxed: bool, spawn: Spawn) -> Outcome:
    folder, access, record = call.folder, call.access, call.record
    output, script, box = Output(), START, None
    with ExitStack() as stack:
        if sandboxed:
            box = stack.enter_context(bubblewrap.Sandbox())
            box.show_folder(folder, writable=access != "READ_ONLY")
            box.show_toolchains(folder, network=wanted.network)
            mounts.prepare_for_command(box, folder, writable=access != "READ_ONLY")
            script = LIMITS.format(threads=4 * most_processes()) + START
        stdin = stack.enter_context(tempfile.TemporaryFile())
        stdin.write(wanted.command.encode())
        stdin.seek(0)
        process = Process(
            [shell_program(), "-c", script],
            sandbox=box,
            cwd=folder.path,
            env=_environment(access, wanted.network, sandboxed=bool(box)),
            on_output=output.add,
            stdin=stdin,
            network=wanted.network,
            spawn=spawn,
        )
    record.note_process(process.child.pid, process.stop_signal)
    code = await process.finish(wanted.timeout_seconds, record.beat)
    text = output.text()
    text += "\n" if text and not text.endswith("\n") else ""
    if process.stopped:
        return outcome(
            f"The command was killed, as {process.stopped}. Its output so far:\n{text}", failed=True
        )
    if b"\n" not in output.head or (code and output.head.startswith(b"bwrap: ")):
        return outcome(f"The command could not be started: {text}", failed=True)
    return outcome(f"{text}[exit code {code}]") | {"exit_code": code}


def _environment(access: Access, network: bool, *, sandboxed: bool) -> dict[str, str]:
    if access == "FULL":
        return {
            name: value for name, value in os.environ.items() if not name.startswith(OWN_VARIABLES)
        } | NO_TERMINAL
    variables = bubblewrap.environment() | NO_TERMINAL
    if network or not sandboxed:  # a proxy's address is passed on, but not its password
        variables |= {name: os.environ[name] for name in PROXIES if "@" not in os.environ.get(name, "@")}
    return variables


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
