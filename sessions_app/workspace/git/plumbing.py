"""Retinue's own git calls. They run nothing that a repository names, and are sandboxed where possible."""

import functools
import os
import subprocess
from contextlib import ExitStack
from typing import IO, Any

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.sandbox.programs import find_program
from sessions_app.workspace.types import WorkspaceError

from .config_text import parse_listing
from .mounts import protect_settings, show_history

TIMEOUT = 300
SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "safe.directory=*",
    "core.logAllRefUpdates=false",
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


def run(folder: Folder, *arguments: str, stdin: IO[bytes] | None = None, writes: bool = False) -> bytes:
    """Only for plumbing that reads no working file, so that no filter or driver applies."""
    command = [program(), *(f for setting in SETTINGS for f in ("-c", setting)), "--git-dir=.git", *arguments]
    with ExitStack() as stack:
        descriptors = []
        if bubblewrap.is_available():
            box = stack.enter_context(bubblewrap.Sandbox())
            box.show_folder(folder, writable=writes)
            box.show_program(program(), folder)
            if writes:
                protect_settings(box, folder)
            show_history(box, folder, writable=writes)
            command, descriptors = box.command(*command), box.descriptors
        done = execute(command, cwd=folder.path, stdin=stdin or subprocess.DEVNULL, pass_fds=descriptors)
    if done.returncode:
        raise WorkspaceError(
            f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()[:1000]}"
        )
    return done.stdout


def commit_of(folder: Folder, name: str) -> str:
    """Its id, or "" if there is no such commit."""
    return run(folder, "rev-list", "--ignore-missing", "--max-count=1", name, "--").decode().strip()


def execute(
    command: list[str], timeout: float = TIMEOUT, **options: Any
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(command, env=ENVIRONMENT, capture_output=True, timeout=timeout, **options)
    except subprocess.TimeoutExpired:
        raise WorkspaceError(
            f"git took over {timeout} s. Check .gitignore files and .git for damage."
        ) from None


def parse_settings(content: bytes) -> list[tuple[bytes, bytes]]:
    listing = execute(
        [program(), "config", "--file=-", "--no-includes", "--null", "--list"], cwd="/", input=content
    )
    return parse_listing(listing.stdout)
