"""One workspace's lock, database and file contents. Whoever holds a Store holds the lock."""

import os
import sqlite3
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sessions_app.workspace.files import editing, versions
from sessions_app.workspace.files.folder import Folder, shown, try_lock
from sessions_app.workspace.files.versions import (
    LARGEST_DIFFED,
    LARGEST_KEPT,
    LARGEST_MERGED,
    digest,
    digest_of,
    is_unread,
    mode_of,
    version,
)
from sessions_app.workspace.git.inner_paths import object_name
from sessions_app.workspace.types import WorkspaceError

from .large_files import LargeFiles
from .schema import migrate

FULL_AT = 2 << 30  # from here on, only small files are kept for commands, and from twice this, none
COLLECT_EVERY = 64 << 20
NAMES_IN_USE = """
    SELECT substr(version, instr(version, ':') + 1) AS name FROM (
        SELECT version FROM files UNION SELECT before FROM edits UNION SELECT after FROM edits)
    UNION SELECT digest FROM held
"""


class Store:
    def __init__(self, home: Path, database: sqlite3.Connection) -> None:
        self.home = home
        self.large = LargeFiles(home)
        self.sql = database.execute
        self.sql_many = database.executemany
        self.commit = database.commit
        self.script = database.executescript
        self.size_at_start = self.size()

    def fact(self, name: str) -> Any:
        row = self.sql("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return row and row[0]

    def set_fact(self, name: str, value: str | int | None) -> None:
        if value is None:
            self.sql("DELETE FROM facts WHERE name = ?", [name])
        else:
            self.sql("REPLACE INTO facts VALUES (?, ?)", [name, value])

    def size(self) -> int:
        return self.sql("PRAGMA page_count").fetchone()[0] * 4096

    def keep(self, mode: int, content: bytes) -> str:
        """Save a content, and return its version."""
        self.add_content(name := digest(content), content)
        return version(mode, name)

    def add_content(self, name: str, content: bytes) -> None:
        self.sql("INSERT OR IGNORE INTO blobs VALUES (?, ?)", [name, content])

    def has_room_for(self, content: bytes) -> bool:
        return self.size() <= (FULL_AT if len(content) > LARGEST_DIFFED else 2 * FULL_AT)

    def content(self, version: str, limit: int = LARGEST_KEPT) -> bytes | None:
        """Return a version's bytes, or None if they are not in the database or are over the limit."""
        if not (name := digest_of(version)):
            return b""
        query = "SELECT content FROM blobs WHERE digest = ? AND length(content) <= ?"
        row = self.sql(query, [name, limit]).fetchone()
        return row and row[0]

    def has(self, version: str) -> bool:
        """Say whether this version can be written to a path."""
        if is_unread(version):
            return self.large.find(version) is not None
        name = digest_of(version)
        return not name or self.sql("SELECT 1 FROM blobs WHERE digest = ?", [name]).fetchone() is not None

    def capture(self, folder: Folder, path: str, *expected: str) -> str:
        """Return the version that is on disk now, and keep its content unless it is too large.

        If the file is an unread version that is `expected`, it keeps that name.
        """
        status = folder.stat(path)
        if status and stat.S_ISREG(status.st_mode):
            for candidate in expected:
                if is_unread(candidate) and versions.describes(candidate, status):
                    return version(status.st_mode, digest_of(candidate))
            if name := object_name(path):
                return versions.object_version(status, name)
        return versions.read_version(folder, path, status, self.keep)

    def keep_file(self, folder: Folder, path: str) -> str:
        """Capture a file of any size, with a copy that does not depend on the file."""
        captured = self.capture(folder, path)
        if is_unread(captured) and not self.large.add(folder, path, captured, link=False):
            raise WorkspaceError(f"{shown(path)} could not be copied to Retinue's data folder.")
        return captured

    def hold(self, owner: str, held: Iterable[str]) -> None:
        """Keep these versions' contents until `owner` releases them."""
        self.sql_many("INSERT OR IGNORE INTO held VALUES (?, ?)", ((owner, digest_of(each)) for each in held))

    def release(self, owner: str) -> None:
        self.sql("DELETE FROM held WHERE owner = ?", [owner])

    def merge(self, base: str, ours: str, theirs: str) -> str | None:
        """Return the version with both sides' changes, or None if they conflict."""
        if ours in (base, theirs):
            return theirs
        if theirs == base:
            return ours
        sides = (base, ours, theirs)
        if not all(stat.S_ISREG(mode_of(side)) for side in sides):
            return None
        mode = mode_of(theirs if mode_of(ours) == mode_of(base) else ours)
        old, our, their = map(digest_of, sides)
        if our in (old, their) or their == old:
            return version(mode, their if our == old else our)
        contents = [self.content(side, LARGEST_MERGED) for side in sides]
        kept = [content for content in contents if content is not None]
        merged = editing.merge(kept) if len(kept) == len(sides) else None
        return None if merged is None else self.keep(mode, merged)

    def collect(self) -> None:
        """Drop the contents that nothing refers to."""
        self.script(f"DELETE FROM blobs WHERE digest NOT IN ({NAMES_IN_USE}); PRAGMA incremental_vacuum")
        self.set_fact("collected at", self.size())
        # A running command's witness keeps a large file before any edit refers to it.
        if (names := self.large.names()) and not any(self.home.glob("journals/*")):
            for name in set(names) - {row[0] for row in self.sql(NAMES_IN_USE)}:
                self.large.remove(name)


class Busy(WorkspaceError):
    def __init__(self) -> None:
        super().__init__("The workspace is busy with another change. Try again in a moment.")


@contextmanager
def open_store(home: Path, gives_up: Callable[[], bool] = lambda: False) -> Iterator[Store]:
    """Wait for the lock, or raise Busy once `gives_up` says so. The block commits unless it raises."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(home / "lock", "a") as lock:
        pause = 0.0005
        while not try_lock(lock):
            if gives_up():
                raise Busy
            time.sleep(pause := min(pause * 1.2, 0.02))
        with closing(sqlite3.connect(os.path.join(home, "ledger.sqlite3"))) as database, database:
            # An exclusive WAL needs no shared memory, so it also works on a volume that machines share.
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST"
            )
            migrate(database)
            store = Store(home, database)
            yield store
            if store.size() > max(store.size_at_start, (store.fact("collected at") or 0) + COLLECT_EVERY):
                store.collect()
