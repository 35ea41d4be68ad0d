"""Finding out whether a file is still open for writing, and how often writers close it."""

import ctypes
import fcntl
import os
import stat
import struct
from collections import Counter

from sessions_app.workspace.files.folder import Folder

IN_CLOSE_WRITE = 0x8
EVENT = struct.Struct("iIII")  # a watch on a file gives no name after this

_libc = ctypes.CDLL(None)


def has_writer(folder: Folder, path: str) -> bool:
    """Say whether any process has a regular file open or mapped for writing, or may have."""
    return _lease_error(folder, path) is not None


def is_open_for_writing(folder: Folder, path: str, status: os.stat_result | None) -> bool:
    """Say whether a process is known to have the path open for writing."""
    is_file = status is not None and stat.S_ISREG(status.st_mode)
    return is_file and isinstance(_lease_error(folder, path), BlockingIOError)


def _lease_error(folder: Folder, path: str) -> OSError | None:
    """Try a read lease, which the kernel refuses while the file has a writer, and to all but its owner.

    The caller must ignore SIGIO, which a lease can send.
    """
    try:
        descriptor = folder.open(path)
    except OSError:
        return None
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return error
    finally:
        os.close(descriptor)
    return None


class CloseCounter:
    """Counts with inotify. A user may have few of its descriptors, so one is taken only when it is needed."""

    def __init__(self) -> None:
        self.descriptor = -1
        self.closes: Counter[int] = Counter()  # by watch

    def watch(self, folder: Folder, path: str) -> int:
        """Return the watch that counts for this file, which is negative if none can be had."""
        if self.descriptor < 0:
            self.descriptor = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        file = folder.open(path)
        try:
            return _libc.inotify_add_watch(self.descriptor, b"/proc/self/fd/%d" % file, IN_CLOSE_WRITE)
        finally:
            os.close(file)

    def unwatch(self, watch: int) -> None:
        _libc.inotify_rm_watch(self.descriptor, watch)
        self.closes.pop(watch, None)

    def update(self) -> set[int]:
        """Count the closes since the last time, and return their watches."""
        try:
            events = os.read(self.descriptor, 1 << 16) if self.descriptor >= 0 else b""
        except BlockingIOError:
            return set()
        closed = [watch for watch, mask, _, _ in EVENT.iter_unpack(events) if mask & IN_CLOSE_WRITE]
        self.closes.update(closed)
        return set(closed)

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
