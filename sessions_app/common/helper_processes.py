"""Runs slow work on what users supply, such as parsing, in helper processes with bounded time and memory.

On the worker's event loop or a thread, one user's input could hold up everybody else.
"""

import asyncio
import os
import pickle
import resource
import signal
import socket
import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from sessions_app.common.low_priority import LowPriorityProgram

T = TypeVar("T")
AT_ONCE_FOR_EACH_OWNER = 2
MOST_IDLE = 2
MOST_MEMORY = 2 << 30
LENGTH_BYTES = 8


class TooCostly(Exception):
    """The work ran out of time or memory."""


class _Helper:
    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        self.socket.setblocking(False)
        with theirs:  # it ends when its input does, so it never outlives this process for long
            self._process = LowPriorityProgram([sys.executable, "-P", "-m", __name__], stdin=theirs.fileno())

    async def exchange(self, request: bytes) -> bytes:
        await asyncio.get_running_loop().sock_sendall(self.socket, _framed(request))
        return await self._read(int.from_bytes(await self._read(LENGTH_BYTES)))

    def end(self) -> None:
        self.socket.close()
        os.killpg(self._process.pid, signal.SIGKILL)  # with anything that the work has started
        self._process.wait()

    async def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (piece := await asyncio.get_running_loop().sock_recv(self.socket, size - len(data))):
                raise ConnectionResetError
            data += piece
        return bytes(data)


_idle: list[_Helper] = []
_turns: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()


async def run_in_helper(owner: Hashable, cpu_seconds: float, function: Callable[..., T], *args: Any) -> T:
    """Return `function(*args)`, or raise what it raises, or TooCostly.

    The function must be importable without Django. An `owner`, such as a user's id, waits only for itself.
    """
    async with _turns.setdefault(owner, asyncio.Semaphore(AT_ONCE_FOR_EACH_OWNER)):
        helper = _idle.pop() if _idle else _Helper()
        try:
            failed, value = pickle.loads(await helper.exchange(pickle.dumps((cpu_seconds, function, args))))
        except BaseException as error:
            helper.end()
            if isinstance(error, ConnectionError):
                raise TooCostly(f"it needs over {cpu_seconds:g} seconds, or too much memory") from None
            raise
        if len(_idle) < MOST_IDLE:
            _idle.append(helper)
        else:
            helper.end()
    if failed:
        raise value
    return value


def _framed(data: bytes) -> bytes:
    return len(data).to_bytes(LENGTH_BYTES) + data


def _serve() -> None:
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    with suppress(ConnectionError), socket.socket(fileno=0) as parent, parent.makefile("rb") as requests:
        while length := requests.read(LENGTH_BYTES):
            cpu_seconds, function, args = pickle.loads(requests.read(int.from_bytes(length)))
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # its signal ends the process
            try:
                answer: tuple[bool, Any] = False, function(*args)
            except MemoryError:
                return
            except Exception as error:
                answer = True, error
            signal.setitimer(signal.ITIMER_PROF, 0)
            parent.sendall(_framed(pickle.dumps(answer)))


if __name__ == "__main__":
    _serve()
