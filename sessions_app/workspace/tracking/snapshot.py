"""What a folder held when it was last scanned. Only commands that have no witness need scans."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from posixpath import join
from typing import NamedTuple

from sessions_app.workspace.files.folder import STAGING_NAME, Folder, parents
from sessions_app.workspace.files.versions import ABSENT, LARGEST_KEPT, digest, read_version, version
from sessions_app.workspace.git.ignores import Ignores
from sessions_app.workspace.git.inner_paths import git_folder_of
from sessions_app.workspace.types import WorkspaceError

from .store import Store
from .witness.allowances import LARGEST_IGNORED

MOST_PATHS = 500_000
MOST_IN_IGNORED_FOLDER = 200  # a folder with more, or with more bytes than LARGEST_IGNORED, is not entered
UNSEEN = "ignored"  # in place of the version of a folder that is not entered
RECHECK = 0  # in place of a stamp


class Sighting(NamedTuple):
    stamp: int | None  # changes when the path does
    version: str
    ignored: str  # see `Edit`


class Difference(NamedTuple):
    path: str
    before: str
    after: str
    ignored: str


NOTHING = Sighting(None, ABSENT, "")


def is_older(stamp_ns: int, than_ns: int) -> bool:
    """Say whether a file's time is earlier for certain, although a file system's clock moves in ticks."""
    return than_ns - stamp_ns > (20_000_000 if stamp_ns % 1_000_000_000 else 2_000_000_000)


def refresh(store: Store, folder: Folder, ignores: Ignores) -> list[Difference]:
    """Scan the folder, and return what differs from the last scan. A `before` may be UNSEEN."""
    rows = store.sql("SELECT path, stamp, version, ignored FROM files WHERE copy = ''")
    known = {
        os.fsdecode(path): Sighting(stamp, held, os.fsdecode(ignored)) for path, stamp, held, ignored in rows
    }
    found = {"": Sighting(RECHECK, version(stat.S_IFDIR), "")}
    for path, status, ignored in _walk(folder, ignores):
        found[path] = _look(store, folder, path, status, ignored, known.get(path, NOTHING))
        if len(found) > MOST_PATHS:
            raise WorkspaceError(
                f"The workspace has over {MOST_PATHS:,} files, too many to scan. Add some to .gitignore."
            )
    unseen = {
        path for each in (known, found) for path, sighting in each.items() if sighting.version == UNSEEN
    }
    differences = []
    for path in known.keys() | found.keys():
        if (old := known.get(path, NOTHING)) == (new := found.get(path, NOTHING)):
            continue
        _save(store, path, new)
        is_comparable = unseen.isdisjoint(parents(path)) and (path not in unseen or not new.version)
        if path and old.version != new.version and is_comparable:
            differences.append(Difference(path, old.version, new.version, old.ignored or new.ignored))
    return sorted(differences)


def note_versions(store: Store, versions: dict[str, str]) -> None:
    """Take in changes whose authors are known, so that the next scan does not find them."""
    if store.sql("SELECT 1 FROM files WHERE copy = '' AND path = x''").fetchone():
        for path, written in versions.items():
            _save(store, path, Sighting(RECHECK, written, ""))


def discard(store: Store) -> None:
    store.sql("DELETE FROM files WHERE copy = ''")


def _save(store: Store, path: str, sighting: Sighting) -> None:
    if sighting.version:
        row = [os.fsencode(path), sighting.stamp, sighting.version, os.fsencode(sighting.ignored)]
        store.sql("REPLACE INTO files VALUES ('', ?, ?, ?, ?)", row)
    else:
        store.sql("DELETE FROM files WHERE copy = '' AND path = ?", [os.fsencode(path)])


def _look(
    store: Store, folder: Folder, path: str, status: os.stat_result | None, ignored: str, known: Sighting
) -> Sighting:
    if status is None:
        return Sighting(None, UNSEEN, ignored)
    stamp = status.st_ctime_ns + status.st_size + (status.st_ino & 0xFFFFFFFF)
    if stamp == known.stamp and known.version != UNSEEN:
        return Sighting(stamp, known.version, ignored)

    def keep(mode: int, content: bytes) -> str:
        return store.keep(mode, content) if store.has_room_for(content) else version(mode, digest(content))

    # A file that changed within the clock's last tick could change again and keep its stamp.
    is_settled = is_older(status.st_ctime_ns, time.time_ns())
    limit = LARGEST_IGNORED if ignored and not git_folder_of(path) else LARGEST_KEPT
    return Sighting(
        stamp if is_settled else RECHECK, read_version(folder, path, status, keep, limit), ignored
    )


def _walk(folder: Folder, ignores: Ignores) -> Iterator[tuple[str, os.stat_result | None, str]]:
    """Give each path with its status and `ignored`. A folder that is not entered has no status."""
    waiting, hidden = [("", _entries(folder, ""))], folder.hidden_inside
    while waiting:
        parent, entries = waiting.pop()
        for name, status in entries:
            path, is_folder = join(parent, name), stat.S_ISDIR(status.st_mode)
            if name == STAGING_NAME or (hidden and folder.hides(path)):
                continue
            ignored = ignores.outermost(path, is_folder)
            if not is_folder:
                yield path, status, ignored
                continue
            try:
                inner = _entries(folder, path) if _is_entered(folder, path, ignored) else None
            except OSError:
                inner = None
            yield path, None if inner is None else status, ignored
            if inner:
                waiting.append((path, inner))


def _is_entered(folder: Folder, path: str, ignored: str) -> bool:
    if git_folder_of(path):
        return path == ignored or path[len(ignored) + 1 :].split("/")[0] in ("refs", "logs")
    if path != ignored:
        return True
    sizes = list(islice(_sizes_below(folder, path), MOST_IN_IGNORED_FOLDER + 1))
    return len(sizes) <= MOST_IN_IGNORED_FOLDER and sum(sizes) <= LARGEST_IGNORED


def _sizes_below(folder: Folder, top: str) -> Iterator[int]:
    waiting = [top]
    while waiting:
        for name, status in _entries(folder, parent := waiting.pop(), MOST_IN_IGNORED_FOLDER + 1):
            yield status.st_size
            if stat.S_ISDIR(status.st_mode):
                waiting.append(f"{parent}/{name}")


def _entries(folder: Folder, path: str, most: int | None = None) -> list[tuple[str, os.stat_result]]:
    entries = []
    with folder.inside(path) as descriptor:
        for name in os.listdir(descriptor)[:most]:
            with suppress(FileNotFoundError):
                entries.append((name, os.lstat(name, dir_fd=descriptor)))
    return entries
