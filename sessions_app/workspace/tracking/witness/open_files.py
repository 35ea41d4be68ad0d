"""Finding out whether a file is still open for writing, and how often writers close it."""

import ctypes
import fcntl
import os
import struct
from collections import Counter

from sessions_app.workspace.files.folder import Folder

IN_CLOSE_WRITE = 0x8
EVENT = struct.Struct("iIII")  # a watch on a file gives no name after this

_libc = ctypes.CDLL(None)


def has_writer(folder: Folder, path: str) -> bool:
    """Say whether any process has a regular file open or mapped for writing, or may have.

    The kernel grants a read lease only if none has. The caller must ignore SIGIO, which a lease can send.
    """
    try:
        descriptor = folder.open(path)
    except OSError:
        return False
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        return True
    finally:
        os.close(descriptor)
    return False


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
