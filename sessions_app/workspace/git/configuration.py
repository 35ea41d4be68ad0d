"""The settings that the user's own git has in a repository, from every file that it reads."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from posixpath import dirname, join
from typing import NamedTuple

from .config_text import parse_entry
from .git_process import execute, program

TIMEOUT = 5
MOST_REMEMBERED = 512
# The variables by which git finds the user's settings.
VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_INCLUDE = re.compile(rb"include\.path|includeif\..*\.path", re.DOTALL)

Signature = tuple[int, int, int] | None


class ConfigEntry(NamedTuple):
    is_local: bool  # from the repository's own file, or one that it includes
    file: str
    name: bytes
    value: bytes


@dataclass(frozen=True)
class Configuration:
    entries: list[ConfigEntry]  # a later one overrides an earlier one
    files: dict[str, Signature]  # all that git reads, or would read if it existed or a condition held

    def last(self, name: bytes) -> ConfigEntry | None:
        return next((entry for entry in reversed(self.entries) if entry.name == name), None)


_remembered: dict[tuple[object, ...], Configuration] = {}


def signature(path: str) -> Signature:
    """A value that changes when the file does."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def user_file(name: str) -> str:
    """The path of one of git's files in the user's settings folder."""
    return join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git", name)


def expanded(value: bytes, start: str) -> str:
    """The path that a setting names, with a relative one taken from `start`."""
    return join(start, os.path.expanduser(os.fsdecode(value)))


def named_file(configuration: Configuration, name: bytes, usual: str, top: str) -> str:
    """The real path of the file that a setting names, or else of the user's file called `usual`."""
    named = configuration.last(name)
    return os.path.realpath(expanded(named.value, top) if named else user_file(usual))


def configuration_of(git_folder: str | None, common: str | None) -> Configuration:
    """Read the settings, or with no `git_folder` the global ones. Git is asked only after a change."""
    variables = {name: os.environ[name] for name in VARIABLES if name in os.environ}
    key = (git_folder, common, *variables.items())
    known = _remembered.get(key)
    if known and all(signature(path) == was for path, was in known.files.items()):
        return known
    usual = [os.path.expanduser("~/.gitconfig"), user_file("config"), "/etc/gitconfig"]
    usual += [variables[name] for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM") if name in variables]
    if git_folder:
        usual += [f"{common}/config", f"{git_folder}/config.worktree"]
    files = {path: signature(path) for path in usual}
    # Git would wait for ever on a named pipe.
    read_first = (f"{git_folder}/HEAD", f"{git_folder}/commondir", *usual)
    entries = _list(variables, None if any(_is_pipe(path) for path in read_first) else git_folder)
    if common and os.path.isfile(f"{common}/config") and not any(entry.is_local for entry in entries):
        # Git passes over a repository with a damaged HEAD, but its settings count again once that is mended.
        entries += _list(variables, None, f"--file={common}/config")
    for entry in entries:
        included = [expanded(entry.value, dirname(entry.file))] if _INCLUDE.fullmatch(entry.name) else []
        if git_folder and entry.name.startswith(b"includeif.onbranch:"):
            included.append(f"{git_folder}/HEAD")
        files |= {path: signature(path) for path in (entry.file, *included) if path not in files}
    if len(_remembered) >= MOST_REMEMBERED:
        _remembered.clear()
    found = _remembered[key] = Configuration(entries, files)
    return found


def _is_pipe(path: str) -> bool:
    return os.path.exists(path) and Path(path).is_fifo()


def _list(variables: dict[str, str], git_folder: str | None, *arguments: str) -> list[ConfigEntry]:
    """Listing settings runs no program, so it needs no sandbox."""
    command = [program(), f"--git-dir={git_folder or os.devnull}", "config", *arguments, "--list", "-z"]
    command += ["--includes", "--show-scope", "--show-origin"]
    done = execute(command, TIMEOUT, cwd="/", env=variables)
    fields = done.stdout.split(b"\0")[:-1]
    return [
        ConfigEntry(
            scope not in (b"system", b"global", b"unknown"),
            os.fsdecode(origin.removeprefix(b"file:")),
            *parse_entry(entry),
        )
        for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=True)
    ]
