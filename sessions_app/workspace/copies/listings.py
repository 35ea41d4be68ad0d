"""Listing what a start must hold, with a stamp for each path that changes when the path does."""

import os
import secrets
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from posixpath import join

from sessions_app.workspace.files.folder import GONE, OPEN_FOLDER, STAGING_NAME, Folder, shown
from sessions_app.workspace.git.repositories import common_folder, git_folders_at
from sessions_app.workspace.tracking.snapshot import is_older
from sessions_app.workspace.types import WorkspaceError

MOST_SOURCES = 500_000
MOST_IN_IGNORED_FOLDER = 300_000
DEEPEST = 200
LARGE_FILE = 32 << 20
NOT_IN_NESTED_REPOSITORY = ("modules", "worktrees")  # those are found beside their own files

Stamps = dict[str, int]  # by path. A folder's is its mode, negated.


class TooManyFiles(Exception):
    """An ignored folder holds too many files to be shared with copies."""


def source_stamp(status: os.stat_result, now_ns: int) -> int:
    """A file that changed just now could change again and keep its time, so its stamp matches no other."""
    if not is_older(status.st_ctime_ns, now_ns):
        return secrets.randbits(62)
    return abs(hash((status.st_ino, status.st_size, status.st_ctime_ns)))


def _ignored_stamp(status: os.stat_result, now_ns: int) -> int:
    """Leaves out the time of the last change of status, which Retinue's own hard link moves."""
    if not is_older(status.st_mtime_ns, now_ns):
        return secrets.randbits(62)
    return abs(hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode)))


@dataclass
class IgnoredFolder:
    source: Folder  # a submodule's repository is not where the copy has it
    inner: str  # its path in `source`
    stamps: Stamps = field(default_factory=dict)
    size: int = 0


class WorkspaceListing:
    """`ignored_in` gives what git ignores in the repository at a path, where "" is the workspace's own."""

    def __init__(
        self, folder: Folder, ignored_in: Callable[[str], set[str]], *, sources_only: bool = False
    ) -> None:
        self._sources_only = sources_only
        self.folder, self.ignored = folder, ignored_in("")
        self.stamps: Stamps = {}  # of all but the ignored folders
        self.ignored_folders: dict[str, IgnoredFolder] = {}
        self.large_files: set[str] = set()
        self.left_out: list[str] = []
        self._ignored_in, self._now = ignored_in, time.time_ns()
        self._hidden = {os.path.relpath(hidden, folder.path) for hidden in folder.hidden_inside}
        with folder.inside("") as descriptor:
            self._list_sources(descriptor, "")

    def all_stamps(self) -> Stamps:
        stamps = dict(self.stamps)
        for found in self.ignored_folders.values():
            stamps |= found.stamps
        return stamps

    def source_files(self) -> set[str]:
        return {path for path, stamp in self.stamps.items() if stamp >= 0} - self.ignored

    def _list_sources(self, descriptor: int, above: str) -> None:
        entries = _entries(descriptor, above)
        if above and ".git" in entries:
            self._add_repository(above.rstrip("/"), entries[".git"])
        entries.pop(".git", None)
        for name, status in entries.items():
            path = above + name
            if not stat.S_ISDIR(status.st_mode):
                stamp = _ignored_stamp if path in self.ignored else source_stamp
                self.stamps[path] = stamp(status, self._now)
                if status.st_size > LARGE_FILE:
                    self.large_files.add(path)
            elif path in self._hidden:
                self.stamps[path] = -status.st_mode  # empty, as a place for the sandbox's own mounts
            elif path in self.ignored:
                self._add_ignored(path, IgnoredFolder(self.folder, path))
            else:
                self.stamps[path] = -status.st_mode
                _within(descriptor, name, self._list_sources, f"{path}/")
        if len(self.stamps) > MOST_SOURCES:
            raise WorkspaceError(
                f"The workspace has over {MOST_SOURCES:,} files, too many to copy. Add some to .gitignore."
            )

    def _add_repository(self, path: str, status: os.stat_result) -> None:
        """A submodule's repository goes into its own `.git`, wherever the workspace keeps it."""
        inside, own = join(self.folder.path, path), f"{path}/.git"
        if not (common := common_folder(inside)) or common != git_folders_at(inside)[0]:
            return
        embedded = stat.S_ISDIR(status.st_mode)
        found = IgnoredFolder(self.folder, own) if embedded else IgnoredFolder(Folder(common, common), "")
        self._add_ignored(own, found, NOT_IN_NESTED_REPOSITORY)
        self.ignored |= {own} | self._ignored_in(path)

    def _add_ignored(self, path: str, found: IgnoredFolder, without: tuple[str, ...] = ()) -> None:
        if self._sources_only:
            return
        try:
            with found.source.inside(found.inner) as descriptor:
                found.stamps[path] = -os.fstat(descriptor).st_mode
                self._list_ignored(descriptor, f"{path}/", found, without)
            self.ignored_folders[path] = found
        except (TooManyFiles, WorkspaceError, PermissionError):
            self.left_out.append(path)
        except OSError as error:
            if error.errno not in GONE:
                raise

    def _list_ignored(
        self, descriptor: int, above: str, found: IgnoredFolder, without: tuple[str, ...] = ()
    ) -> None:
        for name, status in _entries(descriptor, above).items():
            path = above + name
            if not stat.S_ISDIR(status.st_mode):
                found.stamps[path] = _ignored_stamp(status, self._now)
                found.size += status.st_size
            elif name not in without:
                found.stamps[path] = -status.st_mode
                if path not in self._hidden:
                    _within(descriptor, name, self._list_ignored, f"{path}/", found)
        if len(found.stamps) > MOST_IN_IGNORED_FOLDER:
            raise TooManyFiles


def _entries(descriptor: int, path: str) -> dict[str, os.stat_result]:
    """The files, folders and symlinks in an open folder."""
    if path.count("/") > DEEPEST:
        raise WorkspaceError(f"{shown(path)[:200]} is over {DEEPEST} folders deep, too deep to copy.")
    found = {}
    for name in os.listdir(descriptor):
        try:
            status = os.lstat(name, dir_fd=descriptor)
        except (FileNotFoundError, PermissionError):
            continue
        if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) and name != STAGING_NAME:
            found[name] = status
    return found


def _within(descriptor: int, name: str, action: Callable[..., None], *arguments: object) -> None:
    """Call `action` with a subfolder open, unless it has just gone or cannot be read."""
    try:
        inner = os.open(name, OPEN_FOLDER, dir_fd=descriptor)
    except OSError as error:
        if error.errno in GONE or isinstance(error, PermissionError):
            return
        raise
    try:
        action(inner, *arguments)
    finally:
        os.close(inner)
