"""Reads the entries of a zip or tar in one form, in bounded memory. For uploads and restores."""

import calendar
import lzma
import math
import os
import re
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, Any, NamedTuple

from sessions_app.common.errors import Rejected, TooLarge

LARGEST_TAR_HEADER, LARGEST_ZIP_INDEX = 1 << 18, 32 << 20
MOST_GLOBAL_HEADERS = 20
LONGEST_PATH = 1024
ZIP_ENCRYPTED, ZIP_UTF8 = 0x1, 0x800
HARD_LINK = 0  # a kind, beside those of `stat.S_IFMT`
COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")  # `git archive` leaves one as the archive's comment
DAMAGE_ERRORS = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error),
    *(EOFError, ValueError, IndexError, NotImplementedError, OverflowError, RecursionError),
)


class ArchiveEntry(NamedTuple):
    name: str
    kind: int
    mode: int
    modified: float
    size: int
    target: str = ""  # of a link
    content: IO[bytes] | None = None  # to be read before the next entry
    extents: list[tuple[int, int]] | None = None  # the offsets and lengths of a sparse file's data
    from_git_archive: bool = False
    fields: Mapping[str, str] = {}  # of a tar entry's extended header


class LimitedReader:
    """A file that refuses to give more than `allowance` bytes.

    tarfile and zipfile read a whole header or index into memory, however large it claims to be.
    """

    def __init__(self, file: Any, allowance: float) -> None:
        self.file, self.allowance, self.last = file, allowance, b""

    def read(self, size: int = -1) -> bytes:
        if size > self.allowance:
            raise TooLarge("The archive's list of files is too large.")
        self.last = self.file.read(size)
        self.allowance -= len(self.last)
        return self.last

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)


class LimitedTar(tarfile.TarFile):
    """Applies the limit after decompression."""

    fileobj: Any

    def __init__(self, name: Any, mode: Any, fileobj: Any, **options: Any) -> None:
        super().__init__(name, mode, LimitedReader(fileobj, LARGEST_TAR_HEADER), **options)


def entries(archive: IO[bytes]) -> Iterator[ArchiveEntry]:
    """Give each entry in turn. Raises Rejected or one of DAMAGE_ERRORS if the archive cannot be read."""
    is_zip = archive.read(4) in (b"PK\3\4", b"PK\5\6")
    archive.seek(0)
    return _zip_entries(archive) if is_zip else tar_entries(archive)


def tar_entries(archive: IO[bytes], largest_header: int = LARGEST_TAR_HEADER) -> Iterator[ArchiveEntry]:
    kinds = {tarfile.DIRTYPE: stat.S_IFDIR, tarfile.SYMTYPE: stat.S_IFLNK, tarfile.LNKTYPE: HARD_LINK}
    try:
        tar: Any = LimitedTar.open(fileobj=archive)
    except tarfile.ReadError:
        raise Rejected("The file is not a zip or tar archive (plain, gzip, bzip2 or xz).") from None
    with tar:
        while member := tar.next():
            tar.members.clear()
            if len(tar.pax_headers) > MOST_GLOBAL_HEADERS or member.size < 0:
                raise tarfile.ReadError("bad header")
            tar.fileobj.allowance = math.inf
            kind = stat.S_IFREG if member.isreg() else kinds.get(member.type, stat.S_IFCHR)
            content = tar.extractfile(member) if member.isreg() else None
            from_git = bool(COMMIT_ID.fullmatch(tar.pax_headers.get("comment", "")))
            described = member.name, kind, member.mode, member.mtime, member.size, member.linkname
            yield ArchiveEntry(*described, content, member.sparse, from_git, member.pax_headers)
            tar.fileobj.allowance = largest_header
        if tar.fileobj.last != bytes(tarfile.BLOCKSIZE):  # tarfile takes any bad header for the end
            raise tarfile.ReadError("it ends too early")
        tar.fileobj.file.read(LARGEST_TAR_HEADER)  # a compressor's checksum is checked at its end


def _zip_entries(archive: IO[bytes]) -> Iterator[ArchiveEntry]:
    limited: Any = LimitedReader(archive, LARGEST_ZIP_INDEX)
    with zipfile.ZipFile(limited) as zipped:
        limited.allowance = math.inf
        from_git = bool(COMMIT_ID.fullmatch(zipped.comment.decode("latin-1")))
        for member in zipped.infolist():
            if member.flag_bits & ZIP_ENCRYPTED:
                raise Rejected("The archive has a password. Pack it without one.")
            # zipfile would unpack a piece of the others whole, however large it turns out.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Rejected("The zip uses an unusual compression. Pack it with the usual one, deflate.")
            name, mode = _zip_name(member), member.external_attr >> 16
            kind = stat.S_IFDIR if name.endswith("/") else stat.S_IFMT(mode) or stat.S_IFREG
            mode = stat.S_IMODE(mode) or (0o755 if kind == stat.S_IFDIR else 0o644)
            year, month, *rest = member.date_time
            modified = calendar.timegm((year, min(max(month, 1), 12), *rest))
            with zipped.open(member) as content:
                target = os.fsdecode(content.read(LONGEST_PATH + 1)) if kind == stat.S_IFLNK else ""
                yield ArchiveEntry(
                    name, kind, mode, modified, member.file_size, target, content, None, from_git
                )


def _zip_name(member: zipfile.ZipInfo) -> str:
    name = member.filename.replace("\\", "/")  # as some Windows programs write it
    if not member.flag_bits & ZIP_UTF8:
        with suppress(UnicodeError):  # macOS and Info-ZIP write UTF-8 without saying so
            return name.encode("cp437").decode()
    return name
