"""One workspace's lock, database and file contents. Whoever holds a Store holds the lock."""

import errno
import fcntl
import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sessions_app.workspace.files import editing
from sessions_app.workspace.files.folder import GONE, Folder
from sessions_app.workspace.files.versions import (
    ABSENT,
    LARGEST_DIFFED,
    LARGEST_KEPT,
    LARGEST_MERGED,
    digest,
    digest_of,
    mode_of,
    version,
)

FULL_AT = 2 << 30  # from here on, only small files are kept, and from twice this, none
COLLECT_EVERY = 64 << 20

# Paths are blobs, as a file's name need not be text. `copy` is "" for the workspace itself.
SCHEMA = """
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE blobs (digest TEXT PRIMARY KEY, content BLOB);
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE files (copy TEXT, path BLOB, stamp INT, version TEXT, PRIMARY KEY (copy, path)) WITHOUT ROWID;
CREATE TABLE written (copy TEXT, path BLOB, version TEXT, PRIMARY KEY (copy, path)) WITHOUT ROWID;
CREATE TABLE edits (
    id INTEGER PRIMARY KEY, copy TEXT, author TEXT, key TEXT,
    path BLOB, before TEXT, after TEXT, uncertain INT
);
CREATE INDEX edits_by_author ON edits (author, path);
CREATE INDEX edits_by_key ON edits (key);
PRAGMA user_version = 1;
COMMIT;
"""


class Store:
    def __init__(self, home: Path, database: sqlite3.Connection) -> None:
        self.home = home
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
        name = digest(content)
        self.sql("INSERT OR IGNORE INTO blobs VALUES (?, ?)", [name, content])
        return version(mode, name)

    def content(self, version: str, limit: int = LARGEST_KEPT) -> bytes | None:
        """None if it was too large to keep, or is over the limit."""
        if not (name := digest_of(version)):
            return b""
        query = "SELECT content FROM blobs WHERE digest = ? AND length(content) <= ?"
        row = self.sql(query, [name, limit]).fetchone()
        return row and row[0]

    def capture(self, folder: Folder, path: str) -> str:
        """The version that is on disk now, with its content kept. Special files count as nothing."""
        status = folder.stat(path)
        if status is None:
            return ABSENT
        mode = status.st_mode
        try:
            if stat.S_ISDIR(mode):
                return version(mode)
            if stat.S_ISLNK(mode):
                return self.keep(mode, folder.read_link(path))
            if not stat.S_ISREG(mode):
                return ABSENT
            if status.st_size <= LARGEST_KEPT:
                with open(path, "rb", buffering=0, opener=lambda *_: folder.open(path)) as file:
                    content = file.read(status.st_size) or b""
                if self.size() > (FULL_AT if len(content) > LARGEST_DIFFED else 2 * FULL_AT):
                    return version(mode, digest(content))
                return self.keep(mode, content)
        except OSError as error:
            if error.errno not in (*GONE, errno.EACCES, errno.EINVAL, errno.EISDIR, errno.ENXIO):
                raise  # the others mean that it is unreadable, or was swapped just now
        return version(mode, f"{status.st_size}-{status.st_mtime_ns}")

    def merge(self, base: str, ours: str, theirs: str) -> str | None:
        """The version with both sides' changes, or None if they conflict."""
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
        self.script("""
            DELETE FROM blobs WHERE digest NOT IN (
                SELECT substr(version, instr(version, ':') + 1) FROM (
                    SELECT version FROM files UNION SELECT version FROM written
                    UNION SELECT before FROM edits UNION SELECT after FROM edits));
            PRAGMA incremental_vacuum;
        """)
        self.set_fact("collected at", self.size())


@contextmanager
def open_store(home: Path) -> Iterator[Store]:
    """Wait for the lock. What is done is committed, unless it raises."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(home / "lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with closing(sqlite3.connect(os.path.join(home, "ledger.sqlite3"))) as database, database:
            # An exclusive WAL needs no shared memory, so it also works on a volume that machines share.
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = NORMAL")
            if not database.execute("PRAGMA user_version").fetchone()[0]:
                database.executescript(SCHEMA)
            store = Store(home, database)
            yield store
            if store.size() > max(store.size_at_start, (store.fact("collected at") or 0) + COLLECT_EVERY):
                store.collect()
