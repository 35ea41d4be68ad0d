"""Which paths git leaves out, in a plain folder too. Git is not run, as a damaged repository can hang it."""

import functools
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from posixpath import join
from typing import NamedTuple

from sessions_app.workspace.files.folder import Folder, parents

from .ignore_patterns import Patterns, patterns_of
from .index_file import parse_index
from .inner_paths import git_folder_of

LARGEST_RULES, LARGEST_INDEX = 1 << 20, 256 << 20


class Surroundings(NamedTuple):
    """What a folder's ignores depend on outside it."""

    top: str  # of its repository, or the folder itself
    rules: tuple[str, ...]  # from above it and from the user's settings, as if written at its root


class _Level(NamedTuple):
    """What holds for the entries of one folder."""

    ignored: str  # the outermost ignored folder that is or holds it, or ""
    excluded: bool  # a rule matches it or a folder above it, even if git tracks files in it
    rules: list[tuple[int, Patterns]]  # innermost first, each with the length of its folder's prefix
    top: str  # of the nearest repository


class Ignores:
    """Reads each folder's rules once, so make a new one after a .gitignore has changed."""

    def __init__(
        self, folder: Folder, surroundings: Surroundings, instead: Mapping[str, bytes] | None = None
    ) -> None:
        """`instead` has contents, by path, to use in place of those of some .gitignore files."""
        self._folder, self._instead = folder, instead or {}
        above = _Level("", False, [(0, patterns_of(surroundings.rules))], surroundings.top)
        self._levels = {"": self._enter("", above)}

    def outermost(self, path: str, is_folder: bool) -> str:
        """Return the outermost ignored path or git folder that is or holds `path`, or "" if there is none."""
        return git_folder_of(path) or self._judge(path, is_folder, self._level(path.rpartition("/")[0]))[0]

    def _level(self, folder: str) -> _Level:
        if folder not in self._levels:
            level, above = self._levels[""], folder.rpartition("/")[0]
            for path in (above, folder) if above in self._levels else (*parents(folder), folder):
                if path not in self._levels:
                    ignored, excluded = self._judge(path, True, level)
                    self._levels[path] = self._enter(path, _Level(ignored, excluded, level.rules, level.top))
                level = self._levels[path]
        return self._levels[folder]

    def _enter(self, path: str, level: _Level) -> _Level:
        if level.excluded:
            return level
        file = join(path, ".gitignore")
        if (
            rules := _rules_in(self._instead[file])
            if file in self._instead
            else read_rules(self._folder, file)
        ):
            level = level._replace(rules=[(len(join(path, "")), patterns_of(tuple(rules))), *level.rules])
        if path and os.path.lexists(f"{self._folder.root}/{path}/.git"):
            level = level._replace(top=f"{self._folder.root}/{path}")
        return level

    def _judge(self, path: str, is_folder: bool, level: _Level) -> tuple[str, bool]:
        """Return a path's `ignored` and `excluded`, given the level of the folder that holds it."""
        if level.ignored:
            return level.ignored, True
        verdicts = (patterns.verdict(path[start:], is_folder) for start, patterns in level.rules)
        if not (level.excluded or next((verdict for verdict in verdicts if verdict is not None), False)):
            return "", False
        name = f"{self._folder.root}/{path}"[len(level.top) + 1 :]
        return "" if is_tracked(level.top, name) else path, True


def read_rules(folder: Folder, path: str) -> list[str]:
    return _rules_in(folder.read(path, LARGEST_RULES))


def _rules_in(content: bytes) -> list[str]:
    text = os.fsdecode(content).removeprefix("\ufeff")
    lines = (line if line.endswith("\\ ") else line.rstrip(" ") for line in re.split(r"\r?\n", text + "\n"))
    return [line for line in lines if line and not line.startswith("#")]


class _TrackedNames:
    def __init__(self, indexes: list[bytes]) -> None:
        self._indexes = indexes
        self._may_occur = functools.lru_cache(1024)(self._search)

    def has(self, name: bytes) -> bool:
        return self._may_occur(name.rpartition(b"/")[2]) and name in self._names

    def _search(self, last_name: bytes) -> bool:
        """Rule most names out without parsing. Version 4 shortens names, so it cannot be searched."""
        return any(index[7:8] == b"\4" or last_name in index for index in self._indexes)

    @functools.cached_property
    def _names(self) -> set[bytes]:
        """The tracked files, and the folders that lead to them."""
        names: set[bytes] = set()
        for index in filter(None, map(parse_index, self._indexes)):
            for name, _ in index.entries:
                while name and name not in names:
                    names.add(name)
                    name = name.rpartition(b"/")[0]
        return names


def is_tracked(top: str, name: str) -> bool:
    """Say whether the repository at `top` tracks this file, or any in this folder."""
    pointer = os.fsdecode(Folder(top, top).read(".git", 4096)).removeprefix("gitdir: ").strip()
    with suppress(OSError, ValueError):
        git_folder = os.path.realpath(join(top, pointer or ".git"))
        status = os.stat(f"{git_folder}/index")
        return _tracked_names(git_folder, status.st_ino, status.st_ctime_ns).has(os.fsencode(name))
    return False


@functools.lru_cache(4)
def _tracked_names(git_folder: str, *_status: int) -> _TrackedNames:
    folder = Folder(git_folder, git_folder)
    names = [name for name in folder.names("") if name == "index" or name.startswith("sharedindex.")]
    sizes = {name: min(os.lstat(f"{git_folder}/{name}").st_size, LARGEST_INDEX) for name in names[:8]}
    return _TrackedNames([folder.read(name, size) for name, size in sizes.items()])
