"""What a folder held when it was last scanned, and a quick way to find what has changed since."""

import os
import time
import uuid
from contextlib import suppress
from posixpath import basename, dirname, join

from sessions_app.workspace.files.folder import STAGING_NAME, Folder, parents
from sessions_app.workspace.files.versions import ABSENT, is_folder
from sessions_app.workspace.git.ignores import Ignores
from sessions_app.workspace.types import WorkspaceError

from .edit_log import Step
from .store import Store

MOST_PATHS = 500_000
IGNORED = "ignored"  # in place of a version. Nothing below such a path is looked at.
RECHECK = 0  # in place of a stamp


def _stamp(status: os.stat_result) -> int:
    return status.st_ctime_ns + status.st_size + (status.st_ino & 0xFFFFFFFF)


def is_older(stamp_ns: int, than_ns: int) -> bool:
    """For certain, although a file system's clock moves in ticks."""
    return than_ns - stamp_ns > (20_000_000 if stamp_ns % 1_000_000_000 else 2_000_000_000)


def _settled_stamp(status: os.stat_result | None) -> int:
    """A file that changed within the clock's last tick could change again and keep its stamp."""
    return _stamp(status) if status and is_older(status.st_ctime_ns, time.time_ns()) else RECHECK


def stored_versions(store: Store, copy: str) -> dict[str, str]:
    rows = store.sql("SELECT path, version FROM files WHERE copy = ? AND version != ?", [copy, IGNORED])
    return {os.fsdecode(path): version for path, version in rows if path}


class Snapshot:
    """A process's cache of the stored snapshot, good for as long as its token is the stored one."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.token: str | None = None
        self.scanned_at = 0.0
        self.versions: dict[str, str] = {}
        self.stamps: dict[str, int] = {}  # of the paths that are watched
        self.touched: set[str] = set()
        self.lost_ignored = False  # whether the last scan found an ignored path gone

    def refresh(self, store: Store) -> dict[str, Step]:
        """Bring it up to date, and return what differs other than by Retinue's own writes."""
        copy = self.folder.copy
        token = store.fact(f"snapshot {copy}")
        if token is None or token != self.token:
            self._load(store)
        self.token = None  # until the scan has succeeded
        self.lost_ignored = False
        rows = store.sql("SELECT path, version FROM written WHERE copy = ?", [copy]).fetchall()
        written = {os.fsdecode(path): version for path, version in rows}
        steps = self._scan(store, self._suspects() | (written.keys() & self.stamps.keys()))
        for path, version in written.items():
            if path in steps or not self._is_ignored(path):
                steps[path] = (version, steps[path][1] if path in steps else self.versions.get(path, ABSENT))
        if written:
            store.sql("DELETE FROM written WHERE copy = ?", [copy])
        self.token = self._save(store) if self.touched else token
        return {path: step for path, step in steps.items() if path and step[0] != step[1]}

    def repositories(self) -> list[str]:
        return [path for path in self.versions if path.endswith(".git") and basename(path) == ".git"]

    def _is_ignored(self, path: str) -> bool:
        return any(self.versions.get(part) == IGNORED for part in (*parents(path), path))

    def _load(self, store: Store) -> None:
        self.versions, self.stamps, self.touched = {"": ABSENT}, {"": RECHECK}, set()
        for name, stamp, version in store.sql(
            "SELECT path, stamp, version FROM files WHERE copy = ?", [self.folder.copy]
        ):
            path = os.fsdecode(name)
            self.versions[path] = version
            if stamp is not None:
                self.stamps[path] = stamp

    def _save(self, store: Store) -> str:
        copy, token = self.folder.copy, uuid.uuid4().hex
        for path in self.touched:
            if path in self.versions:
                row = [copy, os.fsencode(path), self.stamps.get(path), self.versions[path]]
                store.sql("REPLACE INTO files VALUES (?, ?, ?, ?)", row)
            else:
                store.sql("DELETE FROM files WHERE copy = ? AND path = ?", [copy, os.fsencode(path)])
        self.touched = set()
        store.set_fact(f"snapshot {copy}", token)
        return token

    def _suspects(self) -> set[str]:
        """The paths whose stamps have changed. This loop is nearly all that a quiet scan costs."""
        suspects, lstat = set(), os.lstat
        with self.folder.inside("") as root:
            for path, stamp in self.stamps.items():
                try:
                    if _stamp(lstat(path or ".", dir_fd=root)) != stamp:
                        suspects.add(path)
                except OSError:
                    suspects.add(path)
        return suspects

    def _scan(self, store: Store, suspects: set[str]) -> dict[str, Step]:
        if not suspects:
            return {}
        steps = {path: self._look(store, path) for path in suspects if self.versions[path] != IGNORED}
        self._drop_below(
            {path for path, (old, new) in steps.items() if is_folder(old) and not is_folder(new)}, steps
        )
        folders = {path for path, (_, new) in steps.items() if is_folder(new)}
        # Only a folder whose .gitignore may have changed needs its known entries judged again.
        rules = {path for path in suspects if basename(path) == ".gitignore"}
        rejudged = {dirname(path) for path in rules if path not in steps or len(set(steps[path])) > 1}
        level = {path: False for path in folders | rejudged if is_folder(self.versions.get(path, ABSENT))}
        ignores = Ignores(self.folder, store.home)
        while level:
            level = self._list(store, ignores, level, rejudged, steps)
        return steps

    def _list(
        self,
        store: Store,
        ignores: Ignores,
        level: dict[str, bool],
        rejudged: set[str],
        steps: dict[str, Step],
    ) -> dict[str, bool]:
        """Take in these folders' new entries, and return the folders to list next.

        A folder's flag is set if it was ignored until now: what it holds was revealed, not created.
        """
        entries: set[str] = set()
        for parent in level:
            with suppress(OSError):
                names = self.folder.names(parent)
                entries.update(join(parent, name) for name in names if name != STAGING_NAME)
                if ".gitignore" in names and join(parent, ".gitignore") not in self.versions:
                    rejudged.add(parent)
        for path in [path for path, version in self.versions.items() if version == IGNORED]:
            if dirname(path) in level and path not in entries:
                self.lost_ignored = True
                self._forget(path)
        unjudged = [path for path in entries if path not in self.versions or dirname(path) in rejudged]
        if len(self.versions) + len(unjudged) > MOST_PATHS + sum(path in self.versions for path in unjudged):
            raise WorkspaceError(
                f"The workspace has over {MOST_PATHS:,} files, too many to track. Add some to .gitignore."
            )
        ignored = ignores.among(unjudged)
        self._drop_below({path for path in ignored if is_folder(self.versions.get(path, ABSENT))}, {})
        following = {}
        for path in unjudged:
            known = self.versions.get(path)
            revealed = level[dirname(path)] or known == IGNORED
            if path in ignored:
                self._ignore(path)
                continue
            if known in (None, IGNORED):
                step = self._look(store, path)
                if not revealed:  # it may have been gone for a moment, earlier in this scan
                    steps[path] = (steps.get(path, step)[0], step[1])
            if is_folder(self.versions.get(path, ABSENT)):
                following[path] = revealed
                if dirname(path) in rejudged:
                    rejudged.add(path)
        return following

    def _look(self, store: Store, path: str) -> Step:
        before = self.versions.get(path, ABSENT)
        try:
            stamp = _settled_stamp(self.folder.stat(path))  # first, so that a later write changes it
            after = store.capture(self.folder, path)
        except PermissionError:
            stamp, after = RECHECK, ABSENT if before == IGNORED else before
        if after:
            self.versions[path], self.stamps[path] = after, stamp
            self.touched.add(path)
        else:
            self._forget(path)
        return before, after

    def _ignore(self, path: str) -> None:
        self._forget(path)
        self.versions[path] = IGNORED
        if basename(path) == ".gitignore":  # it may ignore itself, and still rules the others
            self.stamps[path] = _settled_stamp(self.folder.stat(path))

    def _forget(self, path: str) -> None:
        self.versions.pop(path, None)
        self.stamps.pop(path, None)
        self.touched.add(path)

    def _drop_below(self, folders: set[str], steps: dict[str, Step]) -> None:
        for path in (
            [path for path in self.versions if not folders.isdisjoint(parents(path))] if folders else []
        ):
            if self.versions[path] != IGNORED:
                steps[path] = (steps[path][0] if path in steps else self.versions[path], ABSENT)
            self._forget(path)
