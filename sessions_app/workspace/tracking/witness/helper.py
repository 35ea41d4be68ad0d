"""The process that answers the stops of one worker's commands, with a thread for each command.

It is not the worker itself, whose event loop would make each stop wait for Python's interpreter lock. It
also outlives a worker that is killed, by long enough to finish its journals.
"""

import errno
import json
import pickle
import resource
import select
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing, suppress

from sessions_app.workspace.git.guard import GitGuard

from . import listener as kernel
from .journal import JournalWriter
from .recorder import Assignment, Recorder
from .stopped_calls import CallUnderway, Unreadable, intents_of, program_of

FLUSH, FINISH = b"f", b"e"  # what a worker may ask. Each is answered with the same byte and a JSON string.
DYING_SECONDS = 2  # that an abandoned command is given to die
REPAIR_SECONDS, IDLE_SECONDS = 0.05, 0.25
PATH_ERRORS = (errno.EACCES, errno.ENAMETOOLONG)  # one path is out of reach, and the others can be recorded


class Witness:
    """Serves one command until it has ended."""

    def __init__(self, assignment: Assignment, listener: int, worker: socket.socket, journal: JournalWriter):
        self._listener, self._worker, self._journal = listener, worker, journal
        self._bubblewrap = assignment.bubblewrap
        self.recorder = Recorder(assignment, journal)
        self._guard = (
            None if assignment.folder.copy else GitGuard(assignment.folder, assignment.guard_journal)
        )
        self._calls: dict[int, CallUnderway] = {}  # the latest of each thread
        self._is_setting_up = True  # until a program other than bubblewrap has made a call
        self._fault = ""  # why nothing more is recorded

    def serve(self) -> None:
        kernel.hand_over_directly(self._listener)
        self._answer_until_end()
        note = self._guard.finish() if self._guard else ""
        self._record(self.recorder.pending.end_all)
        self._reply(FINISH, note + (self._fault and f"\n[Its changes could not be tracked: {self._fault}]"))

    def _answer_until_end(self) -> None:
        pending, waiting = self.recorder.pending, select.poll()
        waiting.register(self._listener, select.POLLIN)
        waiting.register(self._worker, select.POLLIN)
        deadline, repaired_at = float("inf"), time.monotonic()
        events: dict[int, int] = {}
        while time.monotonic() < deadline:
            if pending.closes.descriptor >= 0:  # a fault must not leave it readable for ever
                mask = 0 if self._fault else select.POLLIN
                waiting.register(pending.closes.descriptor, mask)
            longest = REPAIR_SECONDS if events else IDLE_SECONDS
            events = dict(waiting.poll(1000 * min(pending.seconds_to_wait() or longest, longest)))
            if events.get(self._listener, 0) & select.POLLIN:
                self._answer_stop()
            elif self._listener in events:  # no process has the filter any more
                return
            else:
                self._record(pending.end_those_over)
            if self._guard and time.monotonic() > repaired_at + REPAIR_SECONDS:
                self._guard.repair()
                repaired_at = time.monotonic()
            if self._worker.fileno() not in events:
                continue
            if (request := self._request()) == FINISH:
                return
            if request == FLUSH:
                self._record(pending.report_open_files)
                self._reply(FLUSH)
            else:  # the worker has died, or has cancelled the command
                waiting.unregister(self._worker)
                deadline = time.monotonic() + DYING_SECONDS

    def _answer_stop(self) -> None:
        if not (stop := kernel.receive(self._listener)):
            return
        # bubblewrap makes some eighty calls to build the sandbox, all before the command can do anything.
        self._is_setting_up = self._is_setting_up and program_of(stop.thread) == self._bubblewrap
        if self._is_setting_up:
            kernel.answer(self._listener, stop)
            return
        if earlier := self._calls.pop(stop.thread, None):
            earlier.returned = True
        self._calls[stop.thread] = call = CallUnderway(stop)
        try:
            intents = intents_of(stop)
            allowed = not self._guard or all(
                self._guard.allows(each.kind, each.path, each.source or each.link_text) for each in intents
            )
        except Unreadable:
            allowed = False
        if not allowed:
            kernel.answer(self._listener, stop, errno.EPERM)
            return
        for intent in intents:
            self._record(self.recorder.prepare, intent, call)
        kernel.answer(self._listener, stop)

    def _record(self, action: Callable[..., None], *arguments: object) -> None:
        """Run a step of the recording. The command goes on regardless, as it may be freeing a full disk."""
        try:
            if not self._fault:
                try:
                    action(*arguments)
                finally:
                    self._journal.flush()
        except OSError as error:
            if error.errno not in PATH_ERRORS:
                self._fault = error.strerror or str(error)
        except Exception as error:
            traceback.print_exc()
            self._fault = f"an internal error ({type(error).__name__})"

    def _request(self) -> bytes:
        try:
            return self._worker.recv(1)
        except OSError:
            return b""

    def _reply(self, request: bytes, text: str = "") -> None:
        with suppress(OSError):
            self._worker.send(request + json.dumps(text[:10_000]).encode())


def _witness(assignment_file: int, listener: int, worker_socket: int, journal_file: int) -> None:
    with (
        socket.socket(fileno=worker_socket) as worker,
        open(assignment_file, "rb") as assignment,
        open(listener, "rb", buffering=0),
        suppress(OSError),
        open(journal_file, "ab") as journal,
    ):
        witness = Witness(pickle.load(assignment), listener, worker, JournalWriter(journal))
        with closing(witness.recorder):
            witness.serve()


def main() -> None:
    """Take commands from the socket that is the standard input, until the worker closes it."""
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager sends it while commands still finish
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with socket.socket(fileno=0) as worker:
        while descriptors := socket.recv_fds(worker, 1, 4)[1]:
            threading.Thread(target=_witness, args=descriptors).start()
