"""The kernel's side of a witness: installing the filter, and answering its stops. See seccomp_unotify(2)."""

import ctypes
import fcntl
import functools
import os
import re
import struct
from contextlib import suppress
from typing import NamedTuple

from .system_calls import NAMES, filter_program

SECCOMP = {"x86_64": 317, "aarch64": 277}
SET_NO_NEW_PRIVILEGES, SET_MODE_FILTER = 38, 1
NEW_LISTENER, WAIT_KILLABLE = 1 << 3, 1 << 5
RECEIVE, SEND, SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
CONTINUE = SYNCHRONOUS_WAKE_UP = 1
NOTIFICATION, RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")


class Stop(NamedTuple):
    """A thread that waits at a system call."""

    id: int
    thread: int
    name: str
    number: int
    arguments: tuple[int, ...]


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def kernel_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def is_supported() -> bool:
    """Say whether the kernel can let a stopped call go on, on a processor whose calls are listed."""
    system = os.uname()
    return system.sysname == "Linux" and system.machine in SECCOMP and kernel_version() >= (5, 8)


@functools.cache
def _libc_and_filter() -> tuple[ctypes.CDLL, bytes]:
    return ctypes.CDLL(None, use_errno=True), filter_program(os.uname().machine)


def install_filter() -> int:
    """Filter this thread and all that it starts, for good. Return the descriptor that their stops come to."""
    libc, instructions = _libc_and_filter()
    program = _Program(len(instructions) // 8, instructions)
    # With WAIT_KILLABLE, a signal cannot interrupt a call whose stop has been received.
    flags = NEW_LISTENER | (WAIT_KILLABLE if kernel_version() >= (5, 19) else 0)
    libc.prctl(SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    listener = libc.syscall(SECCOMP[os.uname().machine], SET_MODE_FILTER, flags, ctypes.byref(program))
    if listener < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return listener


def hand_over_directly(listener: int) -> None:
    """Have a stop and its answer switch threads on one processor, which is faster. It needs Linux 6.6."""
    with suppress(OSError):
        fcntl.ioctl(listener, SET_FLAGS, SYNCHRONOUS_WAKE_UP)


def receive(listener: int) -> Stop | None:
    """Return the next stop, or None if its thread was interrupted meanwhile."""
    notification = bytearray(NOTIFICATION.size)
    try:
        fcntl.ioctl(listener, RECEIVE, notification)
    except (FileNotFoundError, InterruptedError):
        return None
    stop_id, thread, _, number, architecture, _, *arguments = NOTIFICATION.unpack(notification)
    return Stop(stop_id, thread, NAMES[architecture, number], number, tuple(arguments))


def answer(listener: int, stop: Stop, error: int = 0) -> None:
    """Let the call go on, or make it fail with an error number."""
    with suppress(FileNotFoundError):  # its thread has been killed
        fcntl.ioctl(listener, SEND, RESPONSE.pack(stop.id, 0, -error, 0 if error else CONTINUE))
