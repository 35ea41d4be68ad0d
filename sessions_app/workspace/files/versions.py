"""A version names what a path holds: "" for nothing, else its mode in octal, a colon and a digest."""

import hashlib
import stat

ABSENT = ""
LARGEST_KEPT = 64 << 20  # larger files are listed, but not edited, merged or restored
LARGEST_MERGED = 8 << 20
LARGEST_DIFFED = 1 << 20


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
    """Diffs and patches speak only of files, so to them a folder is nothing."""
    return ABSENT if is_folder(version) else version
