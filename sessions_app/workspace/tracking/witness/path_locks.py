"""Locks on paths, which make writers of one file take turns, so that each change has one author.

A witness holds a path's claim from before a command changes the file until it has read the result. A claim
is a lock on one byte of a file that all of a data folder's workspaces share, so it goes with its process.
"""

import fcntl
import hashlib
import os
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path

from sessions_app.workspace.files.folder import Folder

PATIENCE_SECONDS = 2.0  # a command that keeps a file open keeps its claim


class Claims:
    """`home` is the workspace's folder of records, two levels below the data folder."""

    def __init__(self, home: Path, folder: Folder) -> None:
        self._descriptor = os.open(home.parents[1] / "claims.lock", os.O_RDWR | os.O_CREAT, 0o600)
        self._folder = folder

    def take(self, path: str, meanwhile: Callable[[], object] = lambda: None, patient: bool = True) -> bool:
        """Wait a little for the claim, and say whether it was had."""
        deadline = time.monotonic() + PATIENCE_SECONDS * patient
        while sys.platform == "linux" and not self._set(path, fcntl.F_WRLCK):  # elsewhere there is no witness
            if time.monotonic() >= deadline:
                return False
            meanwhile()
            time.sleep(0.002)
        return True

    def release(self, path: str) -> None:
        self._set(path, fcntl.F_UNLCK)

    def close(self) -> None:
        """Release them all."""
        os.close(self._descriptor)

    def _set(self, path: str, kind: int) -> bool:
        name = hashlib.blake2b(os.fsencode(f"{self._folder.path}/{path}"), digest_size=7).digest()
        lock = struct.pack("hhqqi4x", kind, os.SEEK_SET, int.from_bytes(name), 1, 0)
        try:
            fcntl.fcntl(self._descriptor, fcntl.F_OFD_SETLK, lock)
        except (BlockingIOError, PermissionError):
            return False
        return True
