"""The system calls that change a path, and the seccomp filter that stops a process at each of them.

A call that writes through an open descriptor needs no stop, as the file was seen when it was opened.
"""

import errno
import os
import struct
from functools import cache
from typing import Literal, NamedTuple

Kind = Literal["write", "mkdir", "remove", "rename", "link", "special"]

X86_64, I386, AARCH64 = 0xC000003E, 0x40000003, 0xC00000B7  # AUDIT_ARCH_* in linux/audit.h
ARCHITECTURES = {"x86_64": (X86_64, I386), "aarch64": (AARCH64,)}
IO_URING_SETUP = 425  # on every architecture. A ring would change files without a stop.
X32_BIT = 0x40000000
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# These could show the workspace under a second path: umount, mount, pivot_root, and the newer mount calls.
MOUNT_CALLS = {X86_64: (165, 166, 155), I386: (21, 22, 52, 217), AARCH64: (39, 40, 41)}
NEWER_MOUNT_CALLS = (428, 429, 430, 431, 432, 433, 442, 467)

# From linux/filter.h and linux/seccomp.h.
LOAD, JUMP_IF_EQUAL, JUMP_IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
NUMBER_AT, ARCHITECTURE_AT, ARGUMENTS_AT = 0, 4, 16
ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
UNSUPPORTED, FORBIDDEN = 0x50000 | errno.ENOSYS, 0x50000 | errno.EPERM


class Place(NamedTuple):
    """The arguments of a call that name a path, by their positions."""

    folder: int | None  # a descriptor that a relative name starts from
    name: int | None  # None if the descriptor is the file itself


class SystemCall(NamedTuple):
    numbers: tuple[int | None, int | None, int | None]  # on x86-64, i386 and AArch64
    kind: Kind
    target: Place
    source: Place | None = None
    open_flags: int | None = None  # the position of the flags that say whether it writes
    options: int | None = None  # the position of its AT_* or RENAME_* flags, or of openat2's `how`
    opens: bool = False


FIRST, SECOND, AT, LATER_AT = Place(None, 0), Place(None, 1), Place(0, 1), Place(2, 3)
SYSTEM_CALLS = {
    "open": SystemCall((2, 5, None), "write", FIRST, open_flags=1, opens=True),
    "openat": SystemCall((257, 295, 56), "write", AT, open_flags=2, opens=True),
    "openat2": SystemCall((437, 437, 437), "write", AT, options=2, opens=True),
    "creat": SystemCall((85, 8, None), "write", FIRST, opens=True),
    "truncate": SystemCall((76, 92, 45), "write", FIRST),
    "truncate64": SystemCall((None, 193, None), "write", FIRST),
    "chmod": SystemCall((90, 15, None), "write", FIRST),
    "fchmod": SystemCall((91, 94, 52), "write", Place(0, None)),
    "fchmodat": SystemCall((268, 306, 53), "write", AT),
    "fchmodat2": SystemCall((452, 452, 452), "write", AT),
    "setxattr": SystemCall((188, 226, 5), "write", FIRST),  # an access list sets the mode
    "fsetxattr": SystemCall((190, 228, 7), "write", Place(0, None)),
    "mkdir": SystemCall((83, 39, None), "mkdir", FIRST),
    "mkdirat": SystemCall((258, 296, 34), "mkdir", AT),
    "rmdir": SystemCall((84, 40, None), "remove", FIRST),
    "unlink": SystemCall((87, 10, None), "remove", FIRST),
    "unlinkat": SystemCall((263, 301, 35), "remove", AT),
    "rename": SystemCall((82, 38, None), "rename", SECOND, FIRST),
    "renameat": SystemCall((264, 302, 38), "rename", LATER_AT, AT),
    "renameat2": SystemCall((316, 353, 276), "rename", LATER_AT, AT, options=4),
    "link": SystemCall((86, 9, None), "link", SECOND, FIRST),
    "linkat": SystemCall((265, 303, 37), "link", LATER_AT, AT, options=4),
    "symlink": SystemCall((88, 83, None), "special", SECOND),
    "symlinkat": SystemCall((266, 304, 36), "special", Place(1, 2)),
    "mknod": SystemCall((133, 14, None), "special", FIRST),
    "mknodat": SystemCall((259, 297, 33), "special", AT),
}
NAMES = {
    (architecture, number): name
    for name, call in SYSTEM_CALLS.items()
    for architecture, number in zip((X86_64, I386, AARCH64), call.numbers, strict=True)
    if number is not None
}


def filter_program(machine: str) -> bytes:
    """Return the filter, in classic BPF. Every call of an architecture that is not listed fails."""
    program = [_instruction(LOAD, ARCHITECTURE_AT)]
    for architecture in ARCHITECTURES[machine]:
        block = [_instruction(LOAD, NUMBER_AT)]
        block += _when(JUMP_IF_ANY_BIT, X32_BIT, [_instruction(RETURN, UNSUPPORTED)])
        block += _when(JUMP_IF_EQUAL, IO_URING_SETUP, [_instruction(RETURN, UNSUPPORTED)])
        for (its_architecture, number), name in NAMES.items():
            if its_architecture == architecture:
                block += _when(JUMP_IF_EQUAL, number, _verdict(SYSTEM_CALLS[name]))
        program += _when(JUMP_IF_EQUAL, architecture, [*block, _instruction(RETURN, ALLOW)])
    return b"".join([*program, _instruction(RETURN, UNSUPPORTED)])


@cache
def mount_filter(machine: str) -> bytes:
    """Return a filter that forbids mounting, for bubblewrap to install once its own mounts are made."""
    program = [_instruction(LOAD, ARCHITECTURE_AT)]
    for architecture in ARCHITECTURES[machine]:
        block = [_instruction(LOAD, NUMBER_AT)]
        for number in (*MOUNT_CALLS[architecture], *NEWER_MOUNT_CALLS):
            block += _when(JUMP_IF_EQUAL, number, [_instruction(RETURN, FORBIDDEN)])
        program += _when(JUMP_IF_EQUAL, architecture, [*block, _instruction(RETURN, ALLOW)])
    return b"".join([*program, _instruction(RETURN, ALLOW)])


def _verdict(call: SystemCall) -> list[bytes]:
    notify = [_instruction(RETURN, NOTIFY)]
    if call.open_flags is None:
        return notify
    flags = _instruction(LOAD, ARGUMENTS_AT + 8 * call.open_flags)
    return [flags, *_when(JUMP_IF_ANY_BIT, WRITING, notify), _instruction(RETURN, ALLOW)]


def _when(jump: int, value: int, block: list[bytes]) -> list[bytes]:
    return [_instruction(jump, value, skip_if_not=len(block)), *block]


def _instruction(code: int, value: int, skip_if_not: int = 0) -> bytes:
    return struct.pack("HBBI", code, 0, skip_if_not, value)
