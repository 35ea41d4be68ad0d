"""A version names what a path holds: "" for nothing, else its mode in octal, a colon and a content's name.

A folder's content has no name. A file's is the digest of its bytes. A file that was not read is named by its
size, time and inode, and one of git's objects, which never change, by its size and its own name.
"""

import errno
import hashlib
import os
import stat
from collections.abc import Callable

from .folder import GONE, Folder

ABSENT = ""
LARGEST_KEPT = 64 << 20  # larger files are listed, but not read, edited or merged
LARGEST_MERGED = 8 << 20
LARGEST_DIFFED = 1 << 20
UNREADABLE = (*GONE, errno.EACCES, errno.EINVAL, errno.EISDIR, errno.ENXIO, errno.EAGAIN)

# These stand for an ignored folder in which a command did too much to record file by file.
NOT_KEPT = "40000:not kept"  # it changed or removed files whose contents were not kept
TOO_MANY_NEW = "40000:too many new"  # it made files that are not recorded


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def version(mode: int, name: str = "") -> str:
    return f"{stat.S_IFLNK if stat.S_ISLNK(mode) else mode:o}:{name}"


def mode_of(version: str) -> int:
    return int(version.partition(":")[0] or "0", 8)


def digest_of(version: str) -> str:
    return version.partition(":")[2]


def is_folder(version: str) -> bool:
    return version.endswith(":")


def as_file(version: str) -> str:
    """Return the version of a file, or ABSENT for a folder, of which diffs and patches say nothing."""
    return ABSENT if is_folder(version) else version


def unread_version(status: os.stat_result) -> str:
    return version(status.st_mode, f"{status.st_size}-{status.st_mtime_ns}-{status.st_ino}")


def object_version(status: os.stat_result, name: str) -> str:
    return version(status.st_mode, f"{status.st_size}-object-{digest(os.fsencode(name))}")


def is_unread(version: str) -> bool:
    return "-" in version


def describes(version: str, status: os.stat_result) -> bool:
    """Say whether a file has the content of an unread version. A copy has another inode, but counts."""
    size, time, *_ = *digest_of(version).split("-"), ""
    same_time = time in ("object", str(status.st_mtime_ns))
    return stat.S_ISREG(status.st_mode) and size == str(status.st_size) and same_time


def read_version(
    folder: Folder,
    path: str,
    status: os.stat_result | None,
    keep: Callable[[int, bytes], str],
    limit: int = LARGEST_KEPT,
) -> str:
    """Return the version of a path with this status, and pass its mode and content to `keep` to be named.

    A file over the limit is not read. Pipes, sockets and devices count as nothing.
    """
    if status is None:
        return ABSENT
    mode = status.st_mode
    try:
        if stat.S_ISDIR(mode):
            return version(mode)
        if stat.S_ISLNK(mode):
            return keep(mode, folder.read_link(path))
        if not stat.S_ISREG(mode):
            return ABSENT
        if status.st_size > limit:
            return unread_version(status)
        with open(path, "rb", buffering=0, opener=lambda *_: folder.open(path)) as file:
            content = file.read(status.st_size) or b""
    except OSError as error:
        if error.errno not in UNREADABLE:
            raise
        return unread_version(status)
    return keep(mode, content)
