"""Access to the files under one folder that never follows a symlink out of it, even one swapped in late."""

import ctypes
import errno
import fcntl
import os
import shutil
import stat
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import IO

from sessions_app.workspace.types import WorkspaceError

OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
OPEN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY  # a named pipe must not block
GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
STAGING_NAME = ".retinue-writing"  # one name will do, as a writer holds `Folder.locking_parent`
LOCK_SECONDS = 5
FEW_NAMES = 3  # a path with no more is opened as quickly name by name
OPENAT2, RESOLVE_NO_SYMLINKS = 437, 4

_libc = ctypes.CDLL(None, use_errno=True)


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def parents(path: str) -> list[str]:
    """Return the folders above a relative path, outermost first."""
    return list(accumulate(path.split("/")[:-1], "{}/{}".format))


def shown(path: str) -> str:
    """Return a path as JSON can carry it, whatever bytes its name has."""
    return os.fsencode(path).decode(errors="backslashreplace")


@dataclass(frozen=True)
class Folder:
    """A workspace or a private copy of it. Only `resolve` and `open_named` take a model's paths."""

    path: str  # where the files are
    root: str  # where the agent believes that they are
    hidden: tuple[str, ...] = ()
    copy: str = ""

    def hides(self, path: str) -> bool:
        return any(within(f"{self.path}/{path}".lower(), hidden.lower()) for hidden in self.hidden_inside)

    @property
    def hidden_inside(self) -> list[str]:
        return [hidden for hidden in self.hidden if hidden != self.path and within(hidden, self.path)]

    def resolve(self, name: str) -> str:
        """Return the relative path, free of symlinks, that `name` leads to."""
        named = os.path.join(self.path, os.path.expanduser(name) if name.startswith("~/") else name)
        real = self._into_copy(os.path.realpath(self._into_copy(named)))
        if not within(real, self.path):
            raise WorkspaceError(f"{name} is outside the workspace. Use a path under {self.root}.")
        path = real[len(self.path) :].lstrip("/")
        if self.hides(path):
            raise WorkspaceError(f"{name} is in Retinue's own data folder, which tools may not use.")
        return path

    def _into_copy(self, path: str) -> str:
        if self.copy and within(path, self.root) and not within(path, self.path):
            return self.path + path[len(self.root) :]
        return path

    def open_named(self, name: str) -> tuple[str, int]:
        """Resolve and open for reading. A plain path, which most are, needs no resolving."""
        if {"", ".", ".."}.isdisjoint(name.split("/")) and not self.hides(name):
            with suppress(OSError):
                return name, self.open(name)
        path = self.resolve(name)
        return path, self.open(path)

    def open(self, path: str, flags: int = OPEN_FILE) -> int:
        names = path.split("/") if path else []
        if len(names) > FEW_NAMES and (opened := _open_at_once(self.path, path, flags)) is not None:
            return opened
        descriptor = os.open(self.path, OPEN_FOLDER)
        for left, name in enumerate(names, 1 - len(names)):
            outer = descriptor
            try:
                descriptor = os.open(name, OPEN_FOLDER if left else flags, dir_fd=outer)
            finally:
                os.close(outer)
        return descriptor

    @contextmanager
    def inside(self, path: str) -> Iterator[int]:
        descriptor = self.open(path, OPEN_FOLDER)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def stat(self, path: str) -> os.stat_result | None:
        parent, _, name = path.rpartition("/")
        try:
            with self.inside(parent) as folder:
                return os.lstat(name or ".", dir_fd=folder)
        except OSError as error:
            if error.errno in GONE:
                return None
            raise

    def names(self, path: str) -> list[str]:
        with self.inside(path) as folder:
            return os.listdir(folder)

    def read(self, path: str, limit: int) -> bytes:
        """Return the start of a regular file, or nothing if there is none to read."""
        try:
            with open(path, "rb", opener=lambda *_: self.open(path)) as file:
                return file.read(limit) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else b""
        except OSError:
            return b""

    def read_link(self, path: str) -> bytes:
        parent, _, name = path.rpartition("/")
        with self.inside(parent) as folder:
            return os.readlink(os.fsencode(name), dir_fd=folder)

    def put(self, path: str, mode: int, content: bytes) -> None:
        """Atomically make or replace a file or symlink, keeping its owner; or make a folder."""
        parent, _, name = path.rpartition("/")
        with self.inside(parent) as folder:
            if stat.S_ISDIR(mode):
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                with self.inside(path) as made:
                    os.fchmod(made, stat.S_IMODE(mode))
                return
            with _staging(folder, name):
                if stat.S_ISLNK(mode):
                    os.symlink(content, STAGING_NAME, dir_fd=folder)
                else:
                    _stage(folder, mode, content, self.stat(path) or os.fstat(folder))

    def adopt(self, path: str, mode: int, source: str) -> None:
        """Atomically make or replace a file with the one at the absolute path `source`, which stays."""
        parent, _, name = path.rpartition("/")
        with self.inside(parent) as folder, _staging(folder, name):
            os.chmod(source, stat.S_IMODE(mode))
            try:
                os.link(source, STAGING_NAME, dst_dir_fd=folder)
            except OSError:  # it is on another file system, or on one with no hard links
                with open(source, "rb") as file:
                    copy_file(file, STAGING_NAME, folder)

    @contextmanager
    def locking_parent(self, path: str) -> Iterator[None]:
        """Lock the folder that holds `path`, if there is one, against Retinue's other writers.

        Sessions on a folder and on one inside it have separate records and locks. Without this, each could
        read a file, and then write it over the other's change.
        """
        with ExitStack() as stack:
            deadline = time.monotonic() + LOCK_SECONDS
            with suppress(OSError):  # the folder is not there yet, or its file system cannot lock one
                parent = stack.enter_context(self.inside(path.rpartition("/")[0]))
                while not try_lock(parent):
                    if time.monotonic() > deadline:
                        raise WorkspaceError(f"Another program has locked the folder of {shown(path)}.")
                    time.sleep(0.002)
            yield

    def before_rename(self, view: str, source: str) -> None:
        """Prepare for a command to rename `source`. `view` leads to the folder as that command sees it."""

    def remove(self, path: str, mode: int) -> None:
        parent, _, name = path.rpartition("/")
        with self.inside(parent) as folder:
            (os.rmdir if stat.S_ISDIR(mode) else os.unlink)(name, dir_fd=folder)


def _open_at_once(top: str, path: str, flags: int) -> int | None:
    """Open a path through no symlink in one system call, or give None where that call cannot be used."""
    if sys.platform != "linux" or "\0" in path:
        return None
    how, folder = struct.pack("QQQ", flags | os.O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS), os.open(top, OPEN_FOLDER)
    opened = _libc.syscall(OPENAT2, folder, os.fsencode(path), how, ctypes.c_size_t(len(how)))
    os.close(folder)
    if opened < 0 and (error := ctypes.get_errno()) in GONE:
        raise OSError(error, os.strerror(error), path)
    return opened if opened >= 0 else None


def try_lock(file: IO | int, kind: int = fcntl.LOCK_EX) -> bool:
    """Take a lock on an open file if it is free. Closing the file gives it up."""
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def copy_file(source: IO[bytes], name: str, folder: int | None = None) -> None:
    """Make a new file with the content, mode and times of an open one."""
    status = os.fstat(source.fileno())
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(descriptor, "wb") as target:
        shutil.copyfileobj(source, target)
        target.flush()
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
        os.utime(descriptor, ns=(status.st_atime_ns, status.st_mtime_ns))


@contextmanager
def _staging(folder: int, name: str) -> Iterator[None]:
    """Rename the file that the block makes at STAGING_NAME to `name`."""
    _unlink(STAGING_NAME, folder)
    try:
        yield
        os.rename(STAGING_NAME, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:  # a rename between two links to one file leaves both
        _unlink(STAGING_NAME, folder)


def _unlink(name: str, folder: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def _stage(folder: int, mode: int, content: bytes, owner: os.stat_result) -> None:
    descriptor = os.open(STAGING_NAME, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        with suppress(OSError):  # only root may give a file away
            os.fchown(descriptor, owner.st_uid, owner.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(mode))
