"""What a sandbox must show for git to work in it, and what it must keep from being written."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from sessions_app.workspace.files.folder import Folder, within
from sessions_app.workspace.sandbox import bubblewrap

from .config_text import format_settings, parse_listing
from .repositories import common_folder

GIT_SETTINGS = ("config", "config.worktree", "hooks", "modules", "worktrees")


def prepare_for_command(box: bubblewrap.Sandbox, folder: Folder, *, writable: bool) -> None:
    """Add git's needs to the sandbox of an agent's command, which shows `folder` already."""
    if writable:
        protect_settings(box, folder)
    show_history(box, folder)
    box.add_file("/etc/gitconfig", _git_settings())


def protect_settings(box: bubblewrap.Sandbox, folder: Folder) -> None:
    """Mount read-only what could make the user's own git run a program."""
    if not folder.copy:
        box.show_if_there(f"{folder.path}/.git", writable=os.path.isdir(f"{folder.path}/.git"))
        for name in GIT_SETTINGS:
            box.show_if_there(f"{folder.path}/.git/{name}")


def borrowed_objects(copy: Folder) -> Path:
    """A symlink to the workspace's objects, whose own path a copy covers in the sandbox."""
    return Path(copy.path).parents[1] / "objects"


def show_history(box: bubblewrap.Sandbox, folder: Folder, *, writable: bool = False) -> None:
    """Mount what git needs from outside the folder."""
    if not (common := common_folder(folder.root)):
        return
    if folder.copy:
        box.show_if_there(f"{common}/objects", str(borrowed_objects(folder)))
    elif not within(common, folder.root):
        box.show_if_there(common, writable=writable)


@functools.cache
def _git_settings() -> bytes:
    """The user's name for commits, and nothing else of settings that may hold tokens."""
    settings = [(b"safe.directory", b"*"), (b"user.name", b"Retinue"), (b"user.email", b"retinue@localhost")]
    if git := shutil.which("git"):
        query = [git, "config", "--global", "--null", "--get-regexp", r"^user\.(name|email)$"]
        settings += parse_listing(subprocess.run(query, capture_output=True, cwd="/").stdout)
    return format_settings(settings)
