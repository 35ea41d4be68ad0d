"""Writes folders as a stream of tar.gz, while agents may be changing them. For downloads and backups."""

import errno
import os
import stat
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from sessions_app.workspace.files.folder import GONE, OPEN_FILE, OPEN_FOLDER
from sessions_app.workspace.files.trees import TreeEntry, walk

PIECE_BYTES = 1 << 18
GZIP = 31  # zlib's `wbits` for that format
# Each entry repeats its whole path, so an archive would grow with the square of a tree's depth.
LONGEST_PATH_BYTES = 32 << 10
SMALLEST_HOLES = 1 << 20  # a file with fewer bytes in holes is stored whole
OPAQUE_ATTRIBUTE = "user.overlay.opaque"
OPAQUE_FIELD = f"SCHILY.xattr.{OPAQUE_ATTRIBUTE}"
Fields = dict[str, str]  # of an entry's extended header
Extent = tuple[int, int]  # the offset and length of a stretch of data


def gzipped_tar(members: Iterable[bytes]) -> Iterator[bytes]:
    """End and compress the output of `tar_tree`, `tar_file` and `tar_bytes`."""
    compressor, ready = zlib.compressobj(1, wbits=GZIP), bytearray()
    for piece in members:
        ready += compressor.compress(piece)
        if len(ready) >= PIECE_BYTES:
            yield bytes(ready)
            ready.clear()
    yield bytes(ready) + compressor.compress(bytes(2 * tarfile.BLOCKSIZE)) + compressor.flush()


def tar_tree(
    top: str | Path,
    name: str,
    *,
    excludes: Callable[[str], bool] = lambda path: False,
    on_left_out: Callable[[str, str], None] = lambda name, why: None,
    unlock: bool = False,
    exact: bool = False,
) -> Iterator[bytes]:
    """Pack the files, folders and links under `top`, which the archive calls `name`.

    `on_left_out` is told of each that cannot be packed. With `unlock`, one that its owner has made
    unreadable is made readable for a moment. With `exact`, times are kept to the nanosecond, and so are
    the marks by which a private copy's overlay hides the files below it.
    """
    first_names: dict[tuple[int, ...], str] = {}  # of files with hard links
    for entry in walk(top, stat.S_IRUSR | stat.S_IXUSR if unlock else 0):
        if entry.finished and not entry.error:
            continue
        path = entry.path
        member = f"{name}/{path}" if path else name
        fields = {"mtime": f"{Decimal(entry.status.st_mtime_ns).scaleb(-9):f}"} if exact else {}
        try:
            if entry.error:
                raise entry.error
            if excludes(path):
                entry.enter = False
            elif len(os.fsencode(member)) > LONGEST_PATH_BYTES:
                entry.enter = False
                on_left_out(member, os.strerror(errno.ENAMETOOLONG))
            elif entry.is_folder:
                marks = _opaque_mark(entry) if exact else {}
                yield _header(member, entry.status, tarfile.DIRTYPE, fields | marks).tobuf()
            elif exact and stat.S_ISCHR(entry.status.st_mode) and not entry.status.st_rdev:  # a whiteout
                yield _header(member, entry.status, tarfile.CHRTYPE, fields).tobuf()
            elif stat.S_ISLNK(entry.status.st_mode):
                target = os.readlink(entry.name, dir_fd=entry.cursor.descriptor)
                yield _header(member, entry.status, tarfile.SYMTYPE, fields, target).tobuf()
            if not entry.enter or not stat.S_ISREG(entry.status.st_mode):
                continue
            descriptor = _open(entry, unlock)
        except OSError as error:
            if error.errno not in GONE:
                on_left_out(member, error.strerror or "")
            continue
        try:
            yield from _file_or_hard_link(member, descriptor, fields, first_names)
        finally:
            os.close(descriptor)


def tar_file(name: str, descriptor: int, fields: Fields) -> Iterator[bytes]:
    """Pack an open regular file. If it shrinks meanwhile, zeros make up the size in its header."""
    status = os.fstat(descriptor)
    header, extents = _header(name, status, tarfile.REGTYPE, fields), _data_extents(descriptor, status)
    stored = sum(length for _, length in extents)
    if stored == status.st_size:
        header.size = stored
        yield header.tobuf()
    else:
        yield _sparse_header(header, extents, status.st_size)
    for offset, length in extents:
        for start in range(offset, offset + length, PIECE_BYTES):
            wanted = min(PIECE_BYTES, offset + length - start)
            yield os.pread(descriptor, wanted, start).ljust(wanted, b"\0")
    yield _padding(stored)


def tar_bytes(name: str, content: bytes) -> bytes:
    """Pack `content` as a file that only its owner may read."""
    header = tarfile.TarInfo(name)
    header.mode, header.size = 0o600, len(content)
    return header.tobuf() + content + _padding(len(content))


def _opaque_mark(folder: TreeEntry) -> Fields:
    with suppress(OSError, AttributeError):  # it has none, or this is not Linux
        descriptor = os.open(folder.name, OPEN_FOLDER, dir_fd=folder.cursor.descriptor)
        try:
            return {OPAQUE_FIELD: "y"} if os.getxattr(descriptor, OPAQUE_ATTRIBUTE) == b"y" else {}
        finally:
            os.close(descriptor)
    return {}


def _open(entry: TreeEntry, unlock: bool) -> int:
    locked = unlock and not entry.status.st_mode & stat.S_IRUSR
    if locked:
        entry.set_mode(entry.status.st_mode | stat.S_IRUSR)
    try:
        return os.open(entry.name, OPEN_FILE, dir_fd=entry.cursor.descriptor)
    finally:
        if locked:
            entry.set_mode(entry.status.st_mode)


def _file_or_hard_link(
    name: str, descriptor: int, fields: Fields, first_names: dict[tuple[int, ...], str]
) -> Iterator[bytes]:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):  # it was replaced just now
        return
    # The size and time tell a file from a deleted one whose inode number it has been given.
    identity = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    if status.st_nlink > 1 and (first := first_names.setdefault(identity, name)) != name:
        yield _header(name, status, tarfile.LNKTYPE, fields, first).tobuf()
    else:
        yield from tar_file(name, descriptor, fields)


def _data_extents(descriptor: int, status: os.stat_result) -> list[Extent]:
    """Find where a file has data. A terabyte of holes takes no disk, and must take no time to pack."""
    size = status.st_size
    if size - status.st_blocks * 512 < SMALLEST_HOLES:
        return [(0, size)]
    extents, end = [], 0
    try:
        while (start := os.lseek(descriptor, end, os.SEEK_DATA)) < size:
            end = min(os.lseek(descriptor, start, os.SEEK_HOLE), size)
            extents.append((start, end - start))
    except OSError as error:
        if error.errno != errno.ENXIO:  # which says that no data follows
            raise
    return [*extents, (size, 0)]


def _sparse_header(header: tarfile.TarInfo, extents: list[Extent], size: int) -> bytes:
    """Write GNU's sparse format 1.0, which tarfile reads but does not write, up to the start of the data."""
    numbers = [len(extents), *(number for extent in extents for number in extent)]
    table = "".join(f"{number}\n" for number in numbers).encode()
    table += _padding(len(table))
    sparse = {"major": "1", "minor": "0", "name": header.name, "realsize": str(size)}
    header.name = "sparse"
    header.pax_headers = {**header.pax_headers, **{f"GNU.sparse.{key}": text for key, text in sparse.items()}}
    extended = header.tobuf()[: -tarfile.BLOCKSIZE]
    header.size = len(table) + sum(length for _, length in extents)
    # In pax format, tarfile puts a size past 8 GiB where it then mistakes it for `realsize`. GNU's header
    # holds any size, but GNU tar reads the fields above only before a header that is marked as POSIX.
    block = bytearray(header.tobuf(tarfile.GNU_FORMAT))
    block[257:265], block[148:156] = b"ustar\x0000", b" " * 8  # the mark, and the checksum's place
    block[148:155] = b"%06o\0" % sum(block)
    return extended + block + table


def _header(
    name: str, status: os.stat_result, kind: bytes, fields: Fields, target: str = ""
) -> tarfile.TarInfo:
    header = tarfile.TarInfo(name)
    header.type, header.linkname, header.pax_headers = kind, target, fields
    header.mode, header.mtime = status.st_mode & 0o777, int(status.st_mtime)
    return header


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
