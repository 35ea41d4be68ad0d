"""A worker's side of a witness: starting a command under the filter, and talking to the helper process."""

import asyncio
import fcntl
import functools
import json
import os
import pickle
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from sessions_app.common.low_priority import LowPriorityProgram
from sessions_app.workspace.sandbox.processes import Program

from . import listener
from .helper import FINISH, FLUSH
from .recorder import Assignment

HELPER = f"import sys; sys.path[:] = sys.argv[1:]; from {__package__}.helper import main; main()"
HELPER_LOST = "\n[Some of its changes may not have been tracked, as the process that watched it was killed.]"


@functools.cache
def can_watch() -> bool:
    """Say whether commands can be witnessed here. A container may forbid the filter, or have used its own."""
    if not listener.is_supported():
        return False
    with suppress(FileNotFoundError):
        if Path("/proc/sys/kernel/yama/ptrace_scope").read_text().strip() == "3":  # no memory can be read
            return False
    outcomes = []

    def try_filter() -> None:
        with suppress(OSError):
            os.close(listener.install_filter())
            outcomes.append(True)

    thread = threading.Thread(target=try_filter)
    thread.start()
    thread.join()
    return bool(outcomes)


class HelperProcess:
    """Started for this process's first command, and again if it has been killed."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.Lock()

    def channel(self) -> socket.socket:
        """Return the socket that takes commands. Never call this from a thread that has the filter."""
        with self._lock:
            if not self._running or self._running[0].poll() is not None:
                ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
                paths = [str(Path(__file__).parents[4]), *filter(os.path.isabs, sys.path)]
                with theirs:
                    process = LowPriorityProgram(
                        [sys.executable, "-P", "-S", "-c", HELPER, *paths],
                        stdin=theirs.fileno(),
                        stdout=subprocess.DEVNULL,
                        cwd="/",
                    )
                self._running = process, ours
            return self._running[1]


helper_process = HelperProcess()


class WitnessedLaunch:
    """One command's link to its witness. Close it when the command is dead or dying."""

    def __init__(self, assignment: Assignment, journal: Path) -> None:
        self._assignment, self._journal = assignment, journal
        self._witness: socket.socket | None = None
        self._turn = asyncio.Lock()
        self._note: str | None = None  # the witness's last words

    def spawn(self, *arguments: Any, **options: Any) -> Program:
        """Start the command, as Popen would."""
        channel = helper_process.channel()
        self._witness, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._witness.setblocking(False)

        def watch_thread() -> None:
            with open(listener.install_filter(), "rb", buffering=0) as stops:
                descriptors = [assignment.fileno(), stops.fileno(), theirs.fileno(), journal.fileno()]
                socket.send_fds(channel, [b"c"], descriptors)

        with (
            theirs,
            open(os.memfd_create("assignment"), "r+b") as assignment,
            open(self._journal, "ab") as journal,
        ):
            fcntl.flock(journal, fcntl.LOCK_EX)
            pickle.dump(self._assignment, assignment)
            assignment.seek(0)
            return Program(*arguments, on_thread=watch_thread, **options)

    async def flush(self) -> None:
        """Have the journal brought up to date, with the files that the command still has open."""
        await self._ask(FLUSH)

    async def finish(self) -> str:
        """Have the journal completed, now that the command has ended. Return what to add to its output."""
        await self._ask(FINISH)
        return self._note or ""

    @property
    def has_finished(self) -> bool:
        """Whether the witness saw the command to its end."""
        return self._note not in (None, HELPER_LOST)

    def close(self) -> None:
        if self._witness:
            self._witness.shutdown(socket.SHUT_RDWR)

    async def _ask(self, request: bytes) -> None:
        async with self._turn:
            if not self._witness or self._note is not None:
                return
            with suppress(OSError):  # it has finished by itself, and its reply is waiting
                self._witness.send(request)
            while (reply := await self._receive(self._witness))[:1] not in (request, FINISH, b""):
                continue  # the answer to a flush that was cancelled
            if reply[:1] != FLUSH:
                self._note = json.loads(reply[1:]) if reply else HELPER_LOST

    async def _receive(self, witness: socket.socket) -> bytes:
        loop = asyncio.get_running_loop()
        try:
            return await loop.sock_recv(witness, 1 << 17)
        except ConnectionResetError:  # it closed without reading the request; what it had sent comes next
            return await loop.sock_recv(witness, 1 << 17)
