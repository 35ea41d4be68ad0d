"""Finding how a copy's files differ from its start, at a cost that follows what was changed."""

import json
import os
import stat
from contextlib import suppress
from posixpath import join

from sessions_app.workspace.files.copy_folder import CopyFolder
from sessions_app.workspace.files.folder import STAGING_NAME, Folder, shown
from sessions_app.workspace.files.layers import LayerStack, is_opaque
from sessions_app.workspace.types import WorkspaceError

from .file_versions import Difference, are_same, version_of
from .filling import filled_stamp
from .listings import DEEPEST
from .starts import CopyStart


class Differences:
    """Ignored paths are included."""

    def __init__(self, folder: CopyFolder, start: CopyStart) -> None:
        self.files: dict[str, Difference] = {}
        self.made_folders: set[str] = set()
        self.removed_folders: set[str] = set()
        self.removed_ignored: set[str] = set()  # the outermost ignored paths in the removed folders
        self._start, self._overlays = start, folder.overlays
        hidden = (os.path.relpath(path, folder.root) for path in folder.hidden)
        self._skipped = {".git", *hidden, *folder.overlays}
        self._as_filled: dict[str, int] = {}
        with suppress(FileNotFoundError):
            self._as_filled = json.loads((folder.home / "filled.json").read_bytes())
        self._compare(Folder(folder.path, folder.path), "", "", is_whole="" not in folder.overlays)
        for at, layers in folder.overlays.items():
            if at:
                self._compare(Folder(layers[0], layers[0]), "", at, is_whole=False)

    def _compare(self, top: Folder, inner: str, path: str, *, is_whole: bool) -> None:
        """Compare one folder. Unless it `is_whole`, what it lacks shows through from the start."""
        if path.count("/") > DEEPEST:
            raise WorkspaceError(f"{shown(path)[:200]} is over {DEEPEST} folders deep, too deep to merge.")
        is_whole = is_whole or bool(inner and is_opaque(top, inner))
        old = {} if path in self.made_folders else self._start.files.entries(path)
        with top.inside(inner) as descriptor:
            new = {name: os.lstat(name, dir_fd=descriptor) for name in os.listdir(descriptor)}
        for name in new.keys() | (old.keys() if is_whole else set()):
            below, status = join(path, name), new.get(name)
            if below in self._skipped or name == STAGING_NAME:
                continue
            if status and self._as_filled.get(below) == filled_stamp(status):
                continue
            layer, earlier = old.get(name, (top, None))
            was_folder, is_folder = (bool(each and stat.S_ISDIR(each.st_mode)) for each in (earlier, status))
            before, after = version_of(layer, below, earlier), version_of(top, join(inner, name), status)
            if not are_same(before, after):
                self.files[below] = (before, after)
            if is_folder:
                if not was_folder:
                    self.made_folders.add(below)
                self._compare(top, join(inner, name), below, is_whole=is_whole)
            elif was_folder and not self._start.ignores(below):
                self._add_removed(self._start.files, below)

    def _add_removed(self, files: LayerStack, path: str) -> None:
        self.removed_folders.add(path)
        for name, (layer, status) in files.entries(path).items():
            if self._start.ignores(below := join(path, name)):
                self.removed_ignored.add(below)
            elif stat.S_ISDIR(status.st_mode):
                self._add_removed(files, below)
            else:
                self.files[below] = (version_of(layer, below, status), None)
