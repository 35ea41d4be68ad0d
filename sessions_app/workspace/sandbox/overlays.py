"""bubblewrap's options for mounting a private copy's layers at the workspace's path."""

import functools
import os
import stat
import subprocess
import tempfile
from pathlib import Path
from posixpath import join

from sessions_app.workspace.files.copy_folder import CopyFolder
from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.files.trees import temporary_tree

Mount = tuple[str, list[str]]  # where, and the options that put it there


def mounts_of(folder: Folder, *, writable: bool) -> list[Mount]:
    """The overlays of a copy, for one command. They go on top of `folder.path`, mounted at `folder.root`."""
    if not isinstance(folder, CopyFolder):
        return []
    own, mounts = Folder(folder.path, folder.root), []
    for path, layers in folder.overlays.items():
        status = own.stat(path)
        if status and stat.S_ISDIR(status.st_mode):  # or else a command has moved a folder above it
            at = join(folder.root, path).rstrip("/")
            mounts.append((at, overlay_options(layers, at, f"{folder.home}/work" if writable else "")))
    return mounts


def overlay_options(layers: list[str], at: str, work: str) -> list[str]:
    """Mount `layers`, the top one first. With a `work` folder on the same disk, the top one takes writes."""
    lower = layers[1:] if work else layers
    options = [word for layer in reversed(lower) for word in ("--overlay-src", layer)]
    if not work:
        return [*options, "--ro-overlay", at]
    os.makedirs(work, exist_ok=True)
    # Mounting empties the work folder, so a background command's mount needs one of its own.
    return [*options, "--overlay", layers[0], tempfile.mkdtemp(dir=work), at]


@functools.cache
def can_overlay(bubblewrap: str, inside: Path) -> bool:
    """Whether this bubblewrap and kernel can mount an overlay whose layers are in the folder `inside`."""
    with temporary_tree(inside) as scratch:
        for name in ("top", "lower/old", "mount"):
            (scratch / name).mkdir(parents=True)
        options = overlay_options(
            [f"{scratch}/top", f"{scratch}/lower"], f"{scratch}/mount", f"{scratch}/work"
        )
        # Replacing a folder takes a whiteout and an extended attribute, which not every file system has.
        replace = ["sh", "-c", 'rmdir "$0" && mkdir "$0"', f"{scratch}/mount/old"]
        probe = [bubblewrap, "--unshare-all", "--dev-bind", "/", "/", *options, *replace]
        return not subprocess.run(probe, capture_output=True, timeout=30).returncode
