"""Mounting a private copy's own repository, and the objects that it borrows from the workspace's."""

import os
from pathlib import Path

from sessions_app.workspace.files.copy_folder import CopyFolder
from sessions_app.workspace.files.folder import Folder, within
from sessions_app.workspace.sandbox import bubblewrap, overlays

from .repositories import Repository, repository_of

BORROWED = ("objects", "lfs")  # git-lfs looks for its own files beside each borrowed `objects`
ACROSS_MOUNTS = ["--setenv", "GIT_DISCOVERY_ACROSS_FILESYSTEM", "1"]


def borrowed_folder(home: Path) -> Path:
    """Holds symlinks into the workspace's repository, whose own path a mounted copy covers."""
    return home / "borrowed"


def _borrowings(home: Path, repository: Repository) -> dict[str, str]:
    """What a copy's repository reads of the workspace's, by the path at which it expects each."""
    return {f"{borrowed_folder(home)}/{name}": f"{repository.common}/{name}" for name in BORROWED}


def _history_of(folder: CopyFolder) -> str:
    """The objects of the commit that holds the user's uncommitted work."""
    return os.path.realpath(folder.home / "start/history")


def show_borrowed(box: bubblewrap.Sandbox, home: Path, repository: Repository) -> None:
    for at, source in _borrowings(home, repository).items():
        box.show_if_there(source, at)


def show_repository(box: bubblewrap.Sandbox, folder: Folder, *, writable: bool = True) -> None:
    """Let git work in a sandbox that shows the copy already."""
    if not isinstance(folder, CopyFolder) or not (repository := repository_of(folder)):
        return
    for hidden in folder.hidden:
        if within(hidden, folder.root):  # or the mounts below would need folders made in the copy
            box.mounts.append((hidden, ["--tmpfs", hidden]))
    show_borrowed(box, folder.home.parents[1], repository)
    box.show_if_there(_history_of(folder))
    if repository.prefix:
        box.show_if_there(f"{folder.home}/tree/.git", f"{repository.top.path}/.git", writable=writable)
        box.options += ACROSS_MOUNTS


def unconfined_prefix(folder: Folder) -> list[str]:
    """Words to put before a command with no sandbox, so that it finds the copy at the workspace's path."""
    if not isinstance(folder, CopyFolder) or not bubblewrap.is_available():
        return []
    words = [str(bubblewrap.program()), "--dev-bind", "/", "/"]
    repository = repository_of(folder)
    if repository and repository.prefix:
        top = repository.top.path
        words += [] if os.path.isdir(f"{top}/.git") else ["--tmpfs", top]
        words += ["--bind", f"{folder.home}/tree/.git", f"{top}/.git", *ACROSS_MOUNTS]
    words += ["--bind", folder.path, folder.root]
    words += [word for _, options in overlays.mounts_of(folder, writable=True) for word in options]
    if repository:
        home, history = folder.home.parents[1], _history_of(folder)
        words += ["--tmpfs", str(borrowed_folder(home))]
        for at, source in (_borrowings(home, repository) | {history: history}).items():
            words += ["--ro-bind-try", source, at]
    return [*words, "--chdir", folder.root, "--"]
