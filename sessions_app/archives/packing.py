"""A folder as a stream of tar.gz, while agents may be changing it."""

import os
import stat
import tarfile
import zlib
from collections.abc import Iterator

from sessions_app.workspace.files.folder import STAGING_NAME, Folder

PIECE = 1 << 18
GZIP = 31  # zlib's `wbits` for that format


def pack(folder: Folder, top: str) -> Iterator[bytes]:
    """Everything goes under the one folder `top`."""
    compressor, ready = zlib.compressobj(1, wbits=GZIP), bytearray()
    for piece in _tar(folder, top):
        ready += compressor.compress(piece)
        if len(ready) >= PIECE:
            yield bytes(ready)
            ready.clear()
    yield bytes(ready) + compressor.flush()


def _tar(folder: Folder, top: str) -> Iterator[bytes]:
    waiting = [""]
    while waiting:
        path = waiting.pop()
        name = f"{top}/{path}"
        try:
            status = folder.stat(path)
            if status is None or folder.hides(path):
                continue
            if stat.S_ISDIR(status.st_mode):
                names = sorted(set(folder.names(path)) - {STAGING_NAME}, reverse=True)
                waiting += [os.path.join(path, inner) for inner in names]
                yield _header(name, status, tarfile.DIRTYPE)
            elif stat.S_ISLNK(status.st_mode):
                yield _header(name, status, tarfile.SYMTYPE, os.fsdecode(folder.read_link(path)))
            if not stat.S_ISREG(status.st_mode):
                continue
            descriptor = folder.open(path)
        except OSError:  # it is unreadable, or was replaced just now
            continue
        try:
            yield from _file(name, descriptor)
        finally:
            os.close(descriptor)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _file(name: str, descriptor: int) -> Iterator[bytes]:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        return
    yield _header(name, status, tarfile.REGTYPE)
    for start in range(0, status.st_size, PIECE):
        length = min(PIECE, status.st_size - start)
        yield os.pread(descriptor, length, start).ljust(length, b"\0")  # it may have shrunk
    yield bytes(-status.st_size % tarfile.BLOCKSIZE)


def _header(name: str, status: os.stat_result, kind: bytes, target: str = "") -> bytes:
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = kind, target
    entry.mode, entry.mtime = status.st_mode & 0o777, int(status.st_mtime)
    entry.size = status.st_size if kind == tarfile.REGTYPE else 0
    return entry.tobuf()
