"""What a stopped thread is about to do, and whether it has done it yet, as /proc tells."""

import errno
import os
import struct
from contextlib import suppress
from typing import NamedTuple

from .listener import Stop
from .system_calls import SYSTEM_CALLS, WRITING, Kind, Place

LONGEST_PATH, MOST_LINKS = 4096, 40
AT_CURRENT_FOLDER, AT_SYMLINK_FOLLOW, RENAME_EXCHANGE, RESOLVE_IN_ROOT = -100, 0x400, 2, 0x10
OWN_PROCESS = ("/proc/self", "/proc/thread-self")


class Intent(NamedTuple):
    """A change that is about to be tried. Its paths are absolute in the sandbox, and free of symlinks."""

    kind: Kind
    path: str
    source: str = ""  # of a rename or a link
    opens: bool = False
    link_text: str = ""  # what a new symlink is to hold


class Unreadable(Exception):
    """What a call would change cannot be found out, so it must not go on."""


def intents_of(stop: Stop) -> list[Intent]:
    """Return what the call would change."""
    try:
        return _intents_of(stop)
    except PermissionError:  # such as of a program that has asked not to be traced
        if _is_in_sandbox(stop.thread):
            raise Unreadable from None
    except OSError:  # the call will fail in the same way, or its thread is gone
        pass
    return []


def program_of(thread: int) -> str:
    """Return the path of the program that a thread runs, or "" if that cannot be read."""
    try:
        return os.readlink(f"/proc/{thread}/exe")
    except OSError:
        return ""


def _is_in_sandbox(thread: int) -> bool:
    """Say whether a thread is in a process namespace below this one, as the one that starts it is not."""

    def depth(name: int | str) -> int:
        with suppress(OSError), open(f"/proc/{name}/status") as status:
            return next(len(line.split()) for line in status if line.startswith("NSpid:"))
        return 0

    return depth(thread) > depth("self")


def _intents_of(stop: Stop) -> list[Intent]:
    call = SYSTEM_CALLS[stop.name]
    options = 0 if call.options is None else stop.arguments[call.options]
    flags = WRITING if call.open_flags is None else stop.arguments[call.open_flags]
    confined = False
    if stop.name == "openat2":
        flags, _, resolving = struct.unpack("QQQ", _memory(stop, options, 24).ljust(24, b"\0"))
        confined = bool(resolving & RESOLVE_IN_ROOT)
    if not flags & WRITING:
        return []
    if os.readlink(f"/proc/{stop.thread}/root") != "/":
        raise Unreadable  # after a chroot, a path outside the new root could not be followed
    follows = call.kind == "write" and not flags & (os.O_NOFOLLOW | os.O_EXCL)
    path = _path_at(stop, call.target, follows, confined)
    if stop.name in ("symlink", "symlinkat"):
        text = _memory(stop, stop.arguments[0], LONGEST_PATH).partition(b"\0")[0]
        return [Intent(call.kind, path, link_text=os.fsdecode(text))]
    if not call.source:
        return [Intent(call.kind, path, opens=call.opens)]
    source = _path_at(stop, call.source, call.kind == "link" and bool(options & AT_SYMLINK_FOLLOW))
    both_ways = call.kind == "rename" and options & RENAME_EXCHANGE
    return [Intent(call.kind, path, source), *([Intent(call.kind, source, path)] if both_ways else [])]


def _memory(stop: Stop, address: int, size: int) -> bytes:
    descriptor = os.open(f"/proc/{stop.thread}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, address & (1 << 56) - 1)  # AArch64 may tag the top byte
    finally:
        os.close(descriptor)


def _path_at(stop: Stop, place: Place, follows: bool, confined: bool = False) -> str:
    name = b"" if place.name is None else _memory(stop, stop.arguments[place.name], LONGEST_PATH)
    path, start = os.fsdecode(name.partition(b"\0")[0]), ""
    if confined or not path.startswith("/"):
        folder = AT_CURRENT_FOLDER if place.folder is None else _signed(stop.arguments[place.folder])
        start = os.readlink(f"/proc/{stop.thread}/{'cwd' if folder == AT_CURRENT_FOLDER else f'fd/{folder}'}")
    return _resolve(stop.thread, start.rstrip("/"), path, follows)


def _signed(argument: int) -> int:
    return ((argument & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000


def _resolve(thread: int, real: str, path: str, follows: bool) -> str:
    """Follow `path` from the folder `real` as the thread would, in its own root."""
    waiting, links = path.rstrip("/").split("/")[::-1], 0
    while waiting:
        name = waiting.pop()
        if name in ("", ".", ".."):
            real = real.rpartition("/")[0] if name == ".." else real
            continue
        step = f"{real}/{name}"
        target = _link_target(thread, step) if waiting or follows else None
        if target is None:
            real = step
            continue
        if (links := links + 1) > MOST_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        real = "" if target.startswith("/") else real
        waiting += target.split("/")[::-1]
    return real or "/"


def _link_target(thread: int, path: str) -> str | None:
    seen_from_here = f"/proc/{thread}/root{path}"
    if path.startswith(OWN_PROCESS):  # in the sandbox's /proc, "self" would mean this process
        seen_from_here = "/".join([f"/proc/{thread}", *path.split("/")[3:]])
    try:
        return os.readlink(seen_from_here)
    except OSError:
        return None


class CallUnderway:
    """A call that was let go on. The kernel does not say when it returns, and a busy machine may delay it."""

    def __init__(self, stop: Stop) -> None:
        self.stop = stop
        self.returned = False
        self._user_time: int | None = None

    def has_returned(self) -> bool:
        if not self.returned:
            try:
                self.returned = self._is_elsewhere()
            except (OSError, ValueError, IndexError):  # the thread has ended
                self.returned = True
        return self.returned

    def _is_elsewhere(self) -> bool:
        with open(f"/proc/{self.stop.thread}/syscall", "rb", buffering=0) as file:
            number, *arguments = file.read(256).split()
        if number != b"running":
            same_arguments = tuple(int(word, 16) for word in arguments[:2]) == self.stop.arguments[:2]
            return int(number) != self.stop.number or not same_arguments
        with open(f"/proc/{self.stop.thread}/stat", "rb", buffering=0) as file:
            user_time = int(file.read(1024).rpartition(b")")[2].split()[11])
        if self._user_time is None:
            self._user_time = user_time
        return user_time > self._user_time + 1
