"""Retinue's own git calls. They run nothing that a repository names, and are sandboxed where possible."""

import functools
import subprocess
from contextlib import ExitStack
from typing import IO

from sessions_app.workspace.files.folder import Folder, within
from sessions_app.workspace.sandbox import bubblewrap

from .config_text import Setting, parse_listing
from .git_process import NO_PROGRAMS, execute, output_of, program
from .repositories import common_folder, git_folders_at

__all__ = ["commit_of", "execute", "parse_settings", "program", "run"]


def run(folder: Folder, *arguments: str, stdin: IO[bytes] | None = None, writes: bool = False) -> bytes:
    """Run plumbing that reads no working file, so that no filter or driver applies, and give its output."""
    command = [program(), *NO_PROGRAMS, "-c", "core.logAllRefUpdates=false", "--git-dir=.git", *arguments]
    with ExitStack() as stack:
        descriptors = []
        if bubblewrap.is_available():
            box = stack.enter_context(bubblewrap.Sandbox())
            box.show_folder(folder, writable=writes)
            box.show_program(program(), folder)
            if (common := common_folder(folder.root)) and not within(common, folder.root):
                box.show_if_there(common, writable=writes)
            command, descriptors = box.command(*command), box.descriptors
        done = execute(
            command,
            git_folders=filter(None, git_folders_at(folder.path)),
            cwd=folder.path,
            stdin=stdin or subprocess.DEVNULL,
            pass_fds=descriptors,
        )
    return output_of(done, arguments[0])


def commit_of(folder: Folder, name: str) -> str:
    """The id of the commit called `name`, or "" if there is none."""
    return run(folder, "rev-list", "--ignore-missing", "--max-count=1", name, "--").decode().strip()


def parse_settings(content: bytes) -> list[Setting]:
    """The settings in the text of a configuration file, up to its first mistake. Includes are not read."""
    return list(_parsed(content)) if content else []


@functools.lru_cache(maxsize=32)
def _parsed(content: bytes) -> tuple[Setting, ...]:
    command = [program(), "config", "--file=-", "--no-includes", "--null", "--list"]
    return tuple(parse_listing(execute(command, cwd="/", input=content).stdout))
