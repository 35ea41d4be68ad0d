"""Finding the settings files of a workspace's repositories, and keeping the logins in them from agents."""

import functools
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from posixpath import basename, dirname, join

from sessions_app.workspace.files.folder import Folder, parents, within

from . import plumbing
from .config_text import format_settings, without_credentials
from .configuration import Signature, expanded, signature
from .git_folders import exists, has_shape, is_dot_git
from .ignores import is_tracked
from .repositories import git_folders_at
from .safe_contents import read_file

SETTINGS_NAMES = ("config", "config.worktree")
MOST_LOOKED_AT = 500  # folders, in one search
MOST_INCLUDED = 20  # by one repository's settings
SEARCH_LASTS_SECONDS = 10
NOT_SEARCHED = (".git", "node_modules", "site-packages", "__pycache__")
_MAY_HOLD_A_LOGIN = re.compile(rb"(?i)@|credential|header|cookie|token|pass|secret")
# Every read of a file asks for the includes, so git cannot be waited for. This may find too many, as a
# `path` can stand in other sections too.
_PATH_SETTING = re.compile(rb'(?im)(?:^|\])[ \t]*+path[ \t]*+=[ \t]*+(?:"([^"\n]*)"|([^\n#;]*))')


def is_settings_file(folder: Folder, path: str) -> bool:
    """Whether a relative path, free of symlinks, is a repository's settings file or an included one."""
    parent = dirname(join(folder.path, path))
    if basename(path).lower() in SETTINGS_NAMES and (is_dot_git(parent) or has_shape(parent)):
        return True
    for top in (folder.root, *(f"{folder.root}/{inner}" for inner in parents(path))):
        if exists(own := f"{top}/.git"):
            common = own if os.path.isdir(own) else git_folders_at(top)[1]
            if f"{folder.root}/{path}" in _included_by(f"{common}/config", folder.root):
                return True
    return False


def without_logins(content: bytes) -> bytes:
    """The text of a settings file less its logins, or unchanged if it has none. It may wait for git."""
    if not _MAY_HOLD_A_LOGIN.search(content):
        return content
    settings = plumbing.parse_settings(content)
    public = without_credentials(settings)
    return content if public == settings else format_settings(public)


def settings_files_near(root: str, common: str) -> list[str]:
    """The settings files that can be found with no whole walk of the workspace `root`.

    They are those of its repository, whose history is `common`, with its worktrees and submodules, those of
    the repositories in its upper folders, and the files that any of these include.
    """
    git_folders, waiting = [], [common, *_search_of(root).git_folders()]
    for path in islice(waiting, 2 * MOST_LOOKED_AT):
        if exists(f"{path}/HEAD"):
            git_folders.append(path)
            waiting += [*_folders_in(f"{path}/modules"), *_folders_in(f"{path}/worktrees")]
        else:  # a submodule's name may hold slashes
            waiting += _folders_in(path)
    files = [f"{path}/{name}" for path in git_folders for name in SETTINGS_NAMES]
    included = (path for file in files for path in _included_by(file, root))
    return [*files, *(path for path in included if within(path, root) or within(path, common))]


@dataclass
class _RepositorySearch:
    """Finds the repositories nested in a workspace, the uppermost first."""

    root: str
    found: set[str] = field(default_factory=set)
    expires: float = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def git_folders(self) -> list[str]:
        """Those directly inside are looked for every time, and the others after a while or a move."""
        with self.lock:
            if time.monotonic() > self.expires or not all(map(exists, self.found)):
                self.found, self.expires = self._search(), time.monotonic() + SEARCH_LASTS_SECONDS
            else:
                self.found.update(filter(exists, (f"{inner}/.git" for inner in _folders_in(self.root))))
            return sorted(self.found)

    def _search(self) -> set[str]:
        folders = [self.root]
        for path in folders:
            if len(folders) > MOST_LOOKED_AT:
                break
            folders += (inner for inner in _folders_in(path) if basename(inner) not in NOT_SEARCHED)
        return set(filter(exists, (f"{path}/.git" for path in folders[1:])))


_search_of = functools.lru_cache(256)(_RepositorySearch)


def _included_by(settings_file: str, root: str) -> list[str]:
    """The files that it includes, at any remove, but for tracked ones, whose text is no secret."""
    files = [settings_file]
    for file in islice(files, MOST_INCLUDED):
        files += (path for path in _named_in(file, signature(file)) if path not in files)
    return [path for path in files[1:] if not is_tracked(root, os.path.relpath(path, root))]


@functools.lru_cache(1024)
def _named_in(file: str, as_of: Signature) -> tuple[str, ...]:
    content = read_file(file) if as_of else b""
    if b"[include" not in content.lower():
        return ()
    values = ((found[1] or found[2] or b"").strip() for found in _PATH_SETTING.finditer(content))
    usable = (value for value in values if 0 < len(value) < 4096 and b"\0" not in value)
    return tuple(os.path.realpath(expanded(value, dirname(file))) for value in islice(usable, MOST_INCLUDED))


def _folders_in(path: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(path) as entries:
        yield from (e.path for e in islice(entries, MOST_LOOKED_AT) if e.is_dir(follow_symlinks=False))
