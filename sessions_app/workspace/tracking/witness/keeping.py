"""Keeping what a path holds on behalf of a witness."""

import os
import stat
from pathlib import Path

from sessions_app.workspace.files import versions
from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.git.inner_paths import git_folder_of, object_name
from sessions_app.workspace.tracking.large_files import LargeFiles

from .allowances import ALWAYS_READ, LARGEST_IGNORED, MOST_BYTES, Allowance
from .journal import JournalWriter

MOST_BYTES_IN_ALL = 4 << 30


class Keeper:
    def __init__(self, home: Path, folder: Folder, journal: JournalWriter) -> None:
        self._folder, self._journal = folder, journal
        self._large = LargeFiles(home)
        self._ignored_bytes = Allowance(MOST_BYTES)
        self._bytes_left = MOST_BYTES_IN_ALL

    def version(self, path: str, status: os.stat_result | None, ignored: str, read: bool = True) -> str:
        """Return the version of a path with this status. A file is read and kept if the allowances permit."""
        if status and stat.S_ISREG(status.st_mode):
            if name := object_name(path):
                return versions.object_version(status, name)
            if not (read and self._may_read(path, status.st_size, ignored)):
                return versions.unread_version(status)
        return versions.read_version(self._folder, path, status, self._journal.keep)

    def rescue(self, path: str, version: str, *, in_place: bool) -> None:
        """Keep a file that was not read, as it is about to be removed or written `in_place`.

        A hard link costs nothing, but cannot outlast a write. Only git's history is worth a copy.
        """
        if versions.is_unread(version) and not self._folder.copy:
            self._large.add(self._folder, path, version, link=not in_place, copy=bool(git_folder_of(path)))

    def _may_read(self, path: str, size: int, ignored: str) -> bool:
        if size > versions.LARGEST_KEPT:
            return False
        if ignored == path and size <= ALWAYS_READ:
            return True
        if ignored and not git_folder_of(path):
            return size <= LARGEST_IGNORED and self._ignored_bytes.spend(ignored, size)
        self._bytes_left -= size
        return self._bytes_left > 0 or size <= versions.LARGEST_DIFFED
