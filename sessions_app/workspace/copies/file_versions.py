"""One side's version of a file in a merge, read only when it is needed."""

import hashlib
import os
import stat
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader

from sessions_app.workspace.files.copy_folder import CopyFolder
from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.files.layers import LayerStack
from sessions_app.workspace.files.versions import LARGEST_KEPT


@dataclass(frozen=True)
class FileVersion:
    """A regular file or a symlink."""

    folder: Folder
    path: str
    mode: int
    size: int

    @property
    def git_mode(self) -> bytes:
        return b"120000" if self.is_link else b"100755" if self.mode & stat.S_IXUSR else b"100644"

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_large(self) -> bool:
        return self.size > LARGEST_KEPT

    def open(self) -> BufferedReader:
        return open(self.folder.open(self.path), "rb")

    @cached_property
    def content(self) -> bytes:
        """For a large file, a short binary stand-in that differs whenever the file does."""
        if self.is_link:
            return self.folder.read_link(self.path)
        with self.open() as file:
            return (
                b"\0large " + hashlib.file_digest(file, "sha256").digest() if self.is_large else file.read()
            )


def version_of(folder: Folder, path: str, status: os.stat_result | None) -> FileVersion | None:
    if status and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        return FileVersion(folder, path, status.st_mode, status.st_size)
    return None


def version_at(place: Folder | LayerStack, path: str) -> FileVersion | None:
    """The version in the layer that has it now, which later writes to a higher layer leave as it is."""
    if isinstance(place, CopyFolder):
        place, path = place.stack_at(path)
    holders = place.holders(path) if isinstance(place, LayerStack) else [place]
    return version_of(holders[0], path, holders[0].stat(path)) if holders else None


def is_folder_at(place: Folder | LayerStack, path: str) -> bool:
    return bool((status := place.stat(path)) and stat.S_ISDIR(status.st_mode))


def are_same(one: FileVersion | None, other: FileVersion | None) -> bool:
    """Compare as git does, to which a file's only permission is whether it is executable."""
    if one is None or other is None:
        return one is other
    return (one.git_mode, one.size) == (other.git_mode, other.size) and one.content == other.content


Difference = tuple[FileVersion | None, FileVersion | None]  # before and after
