"""Starting git and waiting for it, with a bound on the wait however damaged the repository is."""

import functools
import os
import signal
import stat
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from sessions_app.workspace.files.folder import shown
from sessions_app.workspace.files.trees import walk
from sessions_app.workspace.sandbox.programs import find_program
from sessions_app.workspace.types import WorkspaceError

TIMEOUT = 120
SLOW_SECONDS = 0.5  # after which the repository is searched for what git may be stuck on
NO_PROGRAMS = (
    *("-c", "core.hooksPath=/dev/null"),
    *("-c", "core.fsmonitor=false"),
    *("-c", "safe.directory=*"),
    *("-c", "gc.auto=0"),
    *("-c", "maintenance.auto=false"),
)
ENVIRONMENT = {
    "PATH": os.defpath,
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "",  # a partial clone would fetch what it lacks, by a command of its choosing
    "GIT_OPTIONAL_LOCKS": "0",
}


@functools.cache
def program() -> str:
    return find_program("git", package="git")


def execute(
    command: list[str],
    timeout: float = TIMEOUT,
    *,
    env: dict[str, str] = ENVIRONMENT,
    input: bytes | None = None,
    git_folders: Iterable[str] = (),
    watch: Callable[[], None] | None = None,
    **options: Any,
) -> subprocess.CompletedProcess[bytes]:
    """Run git, which reads `git_folders`. Raises WorkspaceError if it is stuck there or takes too long.

    `watch` is called now and then, and stops git by raising.
    """
    git_folders = set(git_folders)
    for folder in git_folders:
        _refuse_special_files(folder, deep=False)
    options.setdefault("stdin", subprocess.DEVNULL if input is None else subprocess.PIPE)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(command, env=env, start_new_session=True, **options) as child:
        try:
            output = child.communicate(input, timeout) if input else _wait(child, timeout, git_folders, watch)
        except subprocess.TimeoutExpired:
            raise WorkspaceError(f"git took over {timeout} s. Check the repository for damage.") from None
        finally:
            if child.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(command, child.returncode, *output)


def _wait(
    child: subprocess.Popen[bytes], timeout: float, git_folders: set[str], watch: Callable[[], None] | None
) -> tuple[bytes, bytes]:
    deadline = time.monotonic() + timeout
    while True:
        try:
            return child.communicate(timeout=SLOW_SECONDS)
        except subprocess.TimeoutExpired:
            while git_folders:
                _refuse_special_files(git_folders.pop(), deep=True)
            if watch:
                watch()
            if time.monotonic() > deadline:
                raise


def output_of(done: subprocess.CompletedProcess[bytes], name: str) -> bytes:
    """What the git command `name` printed. Raises WorkspaceError with git's own words if it failed."""
    if done.returncode:
        raise WorkspaceError(f"git {name} failed: {done.stderr.decode(errors='replace').strip()[:1000]}")
    return done.stdout


def _refuse_special_files(git_folder: str, *, deep: bool) -> None:
    """Git would wait for ever on a named pipe."""
    for entry in walk(git_folder):
        entry.enter = deep or not entry.path
        mode = entry.status.st_mode
        if stat.S_ISLNK(mode):
            with suppress(OSError):
                mode = os.stat(entry.name, dir_fd=entry.cursor.descriptor).st_mode
        if stat.S_ISFIFO(mode):
            raise WorkspaceError(f"The repository is damaged: .git/{shown(entry.path)} is a named pipe.")
