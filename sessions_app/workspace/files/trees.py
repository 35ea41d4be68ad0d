"""Walking and removing trees of any depth, in which a command may be changing things meanwhile.

Every call names one entry of an open folder. So no path is too long for the kernel, and a folder that is
swapped for a symlink leads nowhere. Few folders are open at a time, and nothing recurses.
"""

import logging
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .folder import OPEN_FOLDER

logger = logging.getLogger(__name__)


class FolderCursor:
    """An open folder, which moves down and up the tree under `top`."""

    def __init__(self, top: str | Path) -> None:
        self._top = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
        self.descriptor = os.dup(self._top)
        self.names: list[str] = []  # from `top` down to the open folder
        self._above: list[os.stat_result] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)
        os.close(self._top)

    def down(self, name: str) -> None:
        above = os.fstat(self.descriptor)
        self._replace(os.open(name, OPEN_FOLDER, dir_fd=self.descriptor))
        self._above.append(above)
        self.names.append(name)

    def up(self) -> None:
        """Go to the parent, or if that is gone, to the nearest folder above it that is still there."""
        expected = self._above.pop()
        self.names.pop()
        with suppress(OSError):
            self._replace(os.open("..", OPEN_FOLDER, dir_fd=self.descriptor))
            if os.path.samestat(os.fstat(self.descriptor), expected):
                return
        # The folder was moved or locked while it was open, so ".." may even be outside the tree.
        names, self.names, self._above = self.names, [], []
        self._replace(os.dup(self._top))
        with suppress(OSError):
            for name in names:
                self.down(name)

    def go_to(self, names: list[str], make: bool = False) -> None:
        """Open the folder that `names` lead to from the top. With `make`, missing folders are made."""
        pairs = enumerate(zip(self.names, names, strict=False))
        shared = next((depth for depth, (here, there) in pairs if here != there), len(names))
        while len(self.names) > shared:
            self.up()
        for name in names[len(self.names) :]:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=self.descriptor)
            self.down(name)

    def _replace(self, descriptor: int) -> None:
        os.close(self.descriptor)
        self.descriptor = descriptor


@dataclass(slots=True)
class TreeEntry:
    """A file, link or folder that `walk` has reached. It is valid only until the next is asked for."""

    cursor: FolderCursor  # is at the folder that holds it
    name: str
    status: os.stat_result
    enter: bool = True  # the caller clears this to pass over a folder's contents
    finished: bool = False  # a folder is given once more, with this set, after its contents
    error: OSError | None = None  # why a finished folder's contents could not be listed

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def path(self) -> str:
        """The path below the top of the walk, which is itself ""."""
        return "/".join([*self.cursor.names, self.name][1:])

    def set_mode(self, mode: int) -> None:
        """Change the permissions, if this process may. A symlink that was swapped in is not followed."""
        with suppress(OSError, NotImplementedError, ValueError):  # the last two are for that symlink
            os.chmod(self.name, stat.S_IMODE(mode), dir_fd=self.cursor.descriptor, follow_symlinks=False)


def walk(top: str | Path, unlock: int = 0) -> Iterator[TreeEntry]:
    """Give `top` and everything in it, in order of name. What vanishes meanwhile is passed over.

    A folder that lacks any of the permission bits in `unlock` has them for as long as it is being walked.
    """
    parent, name = os.path.split(os.path.abspath(top))
    if not os.path.isdir(parent):
        return
    with FolderCursor(parent) as cursor:
        waiting: list[list[str]] = [[name or "."]]  # the names still to visit, at each depth
        entered: list[TreeEntry] = []
        while waiting[-1] or entered:
            if not waiting[-1]:
                depth = len(cursor.names) - 1
                cursor.up()
                folder = entered[len(cursor.names)]
                del entered[len(cursor.names) :], waiting[len(cursor.names) + 1 :]
                if len(cursor.names) == depth:
                    yield _finish(folder, unlock)
                continue
            name = waiting[-1].pop()
            try:
                entry = TreeEntry(cursor, name, os.lstat(name, dir_fd=cursor.descriptor))
            except OSError:
                continue
            yield entry
            if not (entry.is_folder and entry.enter):
                continue
            if unlock & ~entry.status.st_mode:
                entry.set_mode(entry.status.st_mode | unlock)
            try:
                os.lstat(f"{name}/.", dir_fd=cursor.descriptor)  # it may be readable, yet not searchable
                cursor.down(name)
            except OSError as error:
                entry.error = error
                yield _finish(entry, unlock)
                continue
            entered.append(entry)
            waiting.append([])
            try:
                waiting[-1] = sorted(os.listdir(cursor.descriptor), reverse=True)
            except OSError as error:
                entry.error = error


def _finish(folder: TreeEntry, unlock: int) -> TreeEntry:
    if unlock & ~folder.status.st_mode:
        folder.set_mode(folder.status.st_mode)
    folder.finished = True
    return folder


def remove_tree(path: str | Path) -> None:
    """Remove a folder with all that is in it, or a file or link. What cannot be removed is logged."""
    for entry in walk(path, unlock=stat.S_IRWXU):
        with suppress(OSError):
            if entry.finished:
                os.rmdir(entry.name, dir_fd=entry.cursor.descriptor)
            elif not entry.is_folder:
                os.unlink(entry.name, dir_fd=entry.cursor.descriptor)
    if os.path.lexists(path):
        logger.warning("Some of %s could not be removed.", path)


@contextmanager
def temporary_tree(inside: Path) -> Iterator[Path]:
    """Make a private folder in `inside`, and remove it afterwards, whatever has been put there."""
    folder = Path(tempfile.mkdtemp(dir=inside))
    try:
        yield folder
    finally:
        remove_tree(folder)
