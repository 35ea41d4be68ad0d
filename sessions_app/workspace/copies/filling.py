"""Giving a copy real files of its own, in place of an overlay on those that it shares.

A mount does not notice what is written to its layers from outside, so a command that outlasts its call would
miss later edits. And with no listener to step in, no command could rename a folder. Only large ignored
folders stay shared, as copying them would take long.
"""

import os
import stat
import time
from pathlib import Path
from posixpath import join

from sessions_app.workspace.files.copy_folder import CopyFolder, Layout
from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.files.layers import OPAQUE, LayerStack, is_opaque, is_whiteout
from sessions_app.workspace.files.trees import remove_tree, walk

from .copying import copy_entry, make_folder
from .lock_files import locked, save_json
from .starts import CopyStart

CLOCK_TICK = 0.02  # seconds, within which two writes to a file can get the same time


def filled_stamp(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_size, status.st_ctime_ns))


def fill(folder: Folder, *, shares: bool = True) -> None:
    """Fill a copy, unless that has been done. No command may be running in it."""
    if not isinstance(folder, CopyFolder) or "" not in folder.overlays:
        return
    home = folder.home
    with locked(home / "fill.lock"):
        if "" in folder.current_overlays():
            _fill(folder, CopyStart(home / "start").facts["large"] if shares else [])
        overlays = folder.current_overlays()
    folder.overlays.clear()
    folder.overlays.update(overlays)


def _fill(folder: CopyFolder, large: list[str]) -> None:
    """Each step leaves the files that the layers show as they were, so a crash does no harm."""
    home, stack = folder.home, LayerStack(folder.overlays[""])
    top, lower = stack.layers[0], stack.layers[1:]
    shared = {
        path: layers for path in large if (layers := [each for each in stack.holders(path) if each in lower])
    }
    stamps: dict[str, int] = {}
    _copy_up(stack, "", set(shared), stamps, home / "staged")
    overlays = {}
    for number, (path, layers) in enumerate(shared.items()):
        own = home / f"shared-{number}"
        remove_tree(own)
        _link_tree(top, path, own)
        overlays[path] = [own.name, *(os.path.relpath(f"{layer.path}/{path}", home) for layer in layers)]
    time.sleep(CLOCK_TICK)
    save_json(home / "filled.json", stamps)
    save_json(home / "layout.json", Layout(path=os.path.relpath(folder.path, home), overlays=overlays))
    for path in shared:
        for name in top.names(path):
            remove_tree(f"{top.path}/{path}/{name}")
    for entry in walk(top.path):
        if is_whiteout(entry.status):
            os.unlink(entry.name, dir_fd=entry.cursor.descriptor)


def _copy_up(stack: LayerStack, path: str, shared: set[str], stamps: dict[str, int], staged: Path) -> None:
    top = stack.layers[0]
    for name, (layer, status) in stack.entries(path).items():
        below = join(path, name)
        target = f"{top.path}/{below}"
        if stat.S_ISDIR(status.st_mode):
            make_folder(target, status.st_mode)
            if below not in shared and stack.holders(below) != [top]:
                _copy_up(stack, below, shared, stamps, staged)
        elif layer is not top:
            staged.unlink(missing_ok=True)
            copy_entry(None, f"{layer.path}/{below}", str(staged))
            os.rename(staged, target)
            stamps[below] = filled_stamp(os.lstat(target))


def _link_tree(top: Folder, path: str, target: Path) -> None:
    """Repeat a part of the top layer outside the copy's files, where no command can swap it for a symlink."""
    for entry in walk(f"{top.path}/{path}"):
        made = f"{target}/{entry.path}"
        if not entry.is_folder:
            os.link(entry.name, made, src_dir_fd=entry.cursor.descriptor, follow_symlinks=False)
        elif not entry.finished:
            make_folder(made, entry.status.st_mode)
            if is_opaque(top, join(path, entry.path).rstrip("/")):
                os.setxattr(made, OPAQUE, b"y")
