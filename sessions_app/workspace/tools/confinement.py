"""Sets up what one command runs in: its sandbox, its variables and its way to the network."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from sessions_app.common.user_threads import finish_on_user_thread
from sessions_app.proxy.command_proxy import CommandProxy
from sessions_app.workspace.files.trees import remove_tree
from sessions_app.workspace.git import copy_mounts, mounts
from sessions_app.workspace.git.user_settings import GitAuthor
from sessions_app.workspace.sandbox import bubblewrap, environment
from sessions_app.workspace.sandbox.limits import most_processes
from sessions_app.workspace.sandbox.localhost import Localhost
from sessions_app.workspace.sandbox.processes import Process, Spawn
from sessions_app.workspace.sandbox.session_mounts import SessionMounts
from sessions_app.workspace.tracking.witness.system_calls import mount_filter

from .handling import WorkspaceCall

# The command comes on stdin, as an argument is limited to 128 KB. The echo shows that the shell has
# started, and fails if the worker died before bubblewrap could tie itself to it.
START = 'echo || exit; retinue_command=$({read}); exec </dev/null; eval "$retinue_command"'
LIMITS = "{{ ulimit -c 0; ulimit -u {threads}; echo 1000 >/proc/self/oom_score_adj; }} 2>/dev/null; "
CHANGE_FOLDER = 'cd "./$1" || exit; shift; '


class CommandLine(NamedTuple):
    text: str
    workdir: str  # relative to the workspace, and free of symlinks
    sandboxed: bool
    machine_network: bool


@cache
def shell_program() -> str:
    return shutil.which("bash", path=os.defpath) or shutil.which("bash") or "/bin/sh"


class Confinement:
    """Call `start` on a thread, and then `finish`."""

    def __init__(
        self, call: WorkspaceCall, line: CommandLine, localhost: Localhost | None, has_witness: bool
    ) -> None:
        self._call, self._line, self._localhost = call, line, localhost
        self._has_witness = has_witness
        self._until_started = ExitStack()
        self._scratch: Path | None = None
        self._notes: list[Callable[[], str]] = []
        self.git = mounts.SandboxedGit()  # call its `finish` before this one's
        self.proxy: CommandProxy | None = None

    def _prepare(self) -> bubblewrap.Sandbox | None:
        """Set the variables and arguments. Do not keep the sandbox: its template holds disks in use."""
        call, line, box = self._call, self._line, None
        shell = shell_program()
        read = "</dev/stdin" if shell.endswith("bash") else "cat"  # bash needs no process for it
        script = CHANGE_FOLDER * bool(line.workdir) + START.format(read=read)
        if call.access == "FULL":
            self._variables = environment.full_variables()
        else:
            self._variables = environment.limited_variables(
                machine_network=line.machine_network or not line.sandboxed
            )
        if line.sandboxed:
            box = self._until_started.enter_context(bubblewrap.Sandbox())
            self._fill(box)
            self._connect(box)
            script = LIMITS.format(threads=4 * most_processes()) + script
        self._arguments = [shell, "-c", script, *(["bash", line.workdir] if line.workdir else [])]
        if not line.sandboxed:
            self._arguments[:0] = copy_mounts.unconfined_prefix(call.folder)
        return box

    def start(self, spawn: Spawn, on_output: Callable[[bytes], str | None]) -> Process:
        box = self._prepare()
        with self._until_started, tempfile.TemporaryFile() as stdin:
            stdin.write(self._line.text.encode())
            stdin.seek(0)
            return Process(
                self._arguments,
                sandbox=box,
                cwd=self._call.folder.path,
                env=self._variables,
                on_output=on_output,
                stdin=stdin,
                spawn=spawn,
            )

    async def finish(self) -> list[str]:
        """Clear up, however far the command got. Returns notes for its agent."""
        try:
            return [describe() for describe in self._notes]
        finally:
            self._until_started.close()
            if self.proxy:
                self.proxy.close()
            if self._scratch:
                await finish_on_user_thread(partial(remove_tree, self._scratch))

    def _scratch_folder(self) -> Path:
        self._scratch = self._scratch or Path(tempfile.mkdtemp(dir=self._call.family_folders.top))
        return self._scratch

    def _fill(self, box: bubblewrap.Sandbox) -> None:
        call, folders, caller = self._call, self._call.family_folders, self._call.caller
        writable = call.access != "READ_ONLY"
        folders.top.mkdir(mode=0o700, parents=True, exist_ok=True)
        box.show_folder(call.folder, writable=writable)
        lasting = SessionMounts(
            folders, call.folder, caller["user_id"], "" if writable else call.author, self._scratch_folder
        )
        self._variables |= lasting.add_to(box)
        self._variables |= environment.show_machine(box, call.folder, writable=writable)
        author = GitAuthor(caller["username"], caller["email"], caller["is_operator"])
        self.git = mounts.prepare_for_command(
            box,
            call.folder,
            writable=writable,
            author=author,
            state=call.workspace.home,
            has_witness=self._has_witness,
        )
        if self._has_witness:  # a mount would give files a path that the witness does not know
            box.add_filter(mount_filter(os.uname().machine))
        self._variables |= self.git.environment
        self._notes.append(lasting.note)

    def _connect(self, box: bubblewrap.Sandbox) -> None:
        if not self._localhost:
            box.share_network()
            return
        self._localhost.prepare()
        box.join(self._localhost, reuses_mounts=bubblewrap.probed().has_templates)
        self.proxy = CommandProxy(self._call.hosts, self._localhost.new_socket)
        self._variables |= self.proxy.variables
        self._notes.append(self.proxy.take_report)
