"""Asks Linux whether anything was touched in a large workspace, to spare the scan after a quiet command.

Only ever a shortcut: any event, and any doubt, means a full scan.
"""

import ctypes
import functools
import os
import sys
from collections.abc import Callable

from sessions_app.workspace.files.versions import is_folder

from .snapshot import Snapshot

FEWEST_PATHS, MOST_FOLDERS = 1000, 20_000
# From inotify(7): MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO, CREATE, DELETE, DELETE_SELF, MOVE_SELF.
CHANGES = 0xFCE
DONT_FOLLOW = 0x2000000


class Watcher:
    def __init__(self) -> None:
        self.libc = ctypes.CDLL(None)
        self.events = open(self.libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0)  # noqa: SIM115
        self.token: str | None = None  # of the snapshot whose folders are watched
        self.event_batches = 0

    def cover(self, snapshot: Snapshot) -> bool:
        if self.token != snapshot.token:
            folders = [path for path, version in snapshot.versions.items() if is_folder(version)]
            if len(folders) > MOST_FOLDERS:
                return False
            for path in folders:
                name = os.fsencode(f"{snapshot.folder.path}/{path}")
                if self.libc.inotify_add_watch(self.events.fileno(), name, CHANGES | DONT_FOLLOW) < 0:
                    return False
            self.token = snapshot.token
        return True

    def count_event_batches(self) -> int:
        self.event_batches += bool(self.events.readall())
        return self.event_batches


@functools.lru_cache(4)  # a user may have only so many
def _watcher(path: str) -> Watcher:
    return Watcher()


def watch(snapshot: Snapshot) -> Callable[[], bool]:
    """A check of whether the folder may have changed since now. Both calls need the workspace's lock."""
    if sys.platform != "linux" or len(snapshot.versions) < FEWEST_PATHS:
        return lambda: True
    try:
        watcher = _watcher(snapshot.folder.path)
    except ValueError:  # there was no descriptor to be had
        return lambda: True
    if not watcher.cover(snapshot):
        return lambda: True
    event_batches = watcher.count_event_batches()
    return lambda: watcher.count_event_batches() != event_batches
