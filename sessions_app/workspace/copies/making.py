"""Making a copy's folders, and writing merged work into them."""

import os
import shutil
import stat
from contextlib import suppress

from sessions_app.workspace.files.copy_folder import CopyFolder, Layout
from sessions_app.workspace.files.folder import parents
from sessions_app.workspace.files.trees import remove_tree
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.tracking.plans import NEW_FOLDER
from sessions_app.workspace.tracking.witness.launching import can_watch

from . import filling, relocating, starts
from .file_versions import FileVersion, is_folder_at
from .handles import Copy, Inheritance
from .lock_files import locked, save_json
from .three_way import Merged


def make(copy: Copy, newer_than: str, in_place_of: str = "") -> CopyFolder:
    """Make it afresh, from a start that began after the one named. It exists once `complete` has been called.

    `in_place_of` names the copy that it is to replace, if any.
    """
    home, repository = copy.home, starts.repository_for(copy.workspace)
    remove_tree(home)
    copy.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.mkdir(parents=True)
    start = starts.take(copy.workspace, copy.state, home / "start", newer_than)
    own, git = os.path.normpath(f"tree/{repository.prefix}"), home / "tree/.git"
    (home / own).mkdir(parents=True)
    shutil.copytree(start.path / "git", git, symlinks=True)
    ref = f"refs/heads/{start.branch_for(in_place_of or copy.name)}"
    (git / "HEAD").write_text(f"ref: {ref}\n")
    (git / ref).parent.mkdir(exist_ok=True)
    (git / ref).write_text(f"{start.facts['commit']}\n")
    layers = [own, *(os.path.relpath(layer, home) for layer in start.layers)]
    save_json(home / "layout.json", Layout(path=own, overlays={"": layers}))
    folder = copy.folder()
    if not starts.has_overlays(copy.state):
        filling.fill(folder, shares=False)
    elif not can_watch():
        filling.fill(folder)
    if not bubblewrap.is_available():
        relocating.relocate(folder, start, str(copy.named(in_place_of or copy.name).home / own))
    return folder


def complete(copy: Copy, unresolved: list[str] | None = None, older_base: list[str] | None = None) -> None:
    inheritance = Inheritance(unresolved=unresolved or [], older_base=older_base or [])
    save_json(copy.home / "inheritance.json", inheritance)


def replace(copy: Copy, successor: Copy) -> None:
    replaced = copy.home.with_name(f"{copy.name}.replaced")
    remove_tree(replaced)
    with locked(starts.lock_of(copy.state)):  # or a start could look unused while its link is being moved
        os.rename(copy.home, replaced)
        os.rename(successor.home, copy.home)
    remove_tree(replaced)


def finish_replacing(copy: Copy) -> None:
    """A crash may have come between the two renames of `replace`."""
    if not copy.home.exists() and (successor := copy.successor()).exists():
        with locked(starts.lock_of(copy.state)):
            os.rename(successor.home, copy.home)


def remove(copy: Copy) -> None:
    for each in (copy.successor(), copy.named(f"{copy.name}.replaced"), copy):
        (each.home / "inheritance.json").unlink(missing_ok=True)  # first, or the rest would look like work
        remove_tree(each.home)


def write(folder: CopyFolder, merged: Merged) -> None:
    for path, (_, after) in merged.files.items():
        if not after:
            put(folder, path, None)
    for path in sorted(merged.removed_folders, reverse=True):
        if is_folder_at(folder, path) and not folder.names(path):
            folder.remove(path, stat.S_IFDIR)
    for path, (_, after) in merged.files.items():
        if after:
            put(folder, path, after)
    for path in merged.made_folders:
        add_folders(folder, [*parents(path), path])


def put(folder: CopyFolder, path: str, version: FileVersion | None) -> None:
    """Make `path` hold this version, whatever is in its way."""
    if not version:
        if not is_folder_at(folder, path):
            with suppress(FileNotFoundError):
                folder.remove(path, stat.S_IFREG)
        return
    add_folders(folder, parents(path))
    _remove_folder(folder, path)
    folder.put(path, version.mode & ~0o7000, b"" if version.is_large else version.content)
    if version.is_large:
        with version.open() as source, open(folder.open(path, os.O_WRONLY | os.O_NOFOLLOW), "wb") as target:
            shutil.copyfileobj(source, target)


def add_folders(folder: CopyFolder, paths: list[str]) -> None:
    for path in paths:
        if not is_folder_at(folder, path):
            put(folder, path, None)
            folder.put(path, NEW_FOLDER, b"")


def _remove_folder(folder: CopyFolder, path: str) -> None:
    if is_folder_at(folder, path):
        for name in folder.names(path):
            _remove_folder(folder, f"{path}/{name}")
            put(folder, f"{path}/{name}", None)
        folder.remove(path, stat.S_IFDIR)
