"""Finding the settings files of a workspace's repositories, and keeping the logins in them from agents."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from posixpath import basename, dirname, join

from sessions_app.workspace.files.folder import Folder

from . import plumbing
from .config_text import format_settings, without_credentials
from .git_folders import exists, has_shape, is_dot_git

SETTINGS_NAMES = ("config", "config.worktree")
MOST_LOOKED_AT = 500  # folders, for each command
_MAY_HOLD_A_LOGIN = re.compile(rb"(?i)@|credential|header|cookie|token|pass|secret")


def is_settings_file(folder: Folder, path: str) -> bool:
    """Whether a relative path, free of symlinks, is that of a repository's settings."""
    parent = dirname(join(folder.path, path))
    return basename(path).lower() in SETTINGS_NAMES and (is_dot_git(parent) or has_shape(parent))


def without_logins(content: bytes) -> bytes:
    """The text of a settings file less its logins, or unchanged if it has none. It may wait for git."""
    if not _MAY_HOLD_A_LOGIN.search(content):
        return content
    settings = plumbing.parse_settings(content)
    public = without_credentials(settings)
    return content if public == settings else format_settings(public)


def settings_files_near(root: str, common: str) -> list[str]:
    """The settings files that can be found with no walk of the workspace `root`, whose history is `common`.

    They are those of its repository, with its worktrees and submodules, and of any directly inside `root`.
    """
    git_folders, waiting = [], [common, *(f"{inner}/.git" for inner in _folders_in(root))]
    for path in islice(waiting, 2 * MOST_LOOKED_AT):
        if exists(f"{path}/HEAD"):
            git_folders.append(path)
            waiting += [*_folders_in(f"{path}/modules"), *_folders_in(f"{path}/worktrees")]
        else:  # a submodule's name may hold slashes
            waiting += _folders_in(path)
    return [f"{path}/{name}" for path in git_folders for name in SETTINGS_NAMES]


def _folders_in(path: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(path) as entries:
        yield from (e.path for e in islice(entries, MOST_LOOKED_AT) if e.is_dir(follow_symlinks=False))
