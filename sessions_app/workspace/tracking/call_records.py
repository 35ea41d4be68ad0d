"""Records of calls with effects, so that each happens once and a crash can be cleared up after.

A running command has a marker, locked by its worker. The marker's modification time is kept a little
ahead of the clock until the command ends, so it tells how late even a crashed one can have run.
"""

import fcntl
import json
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from sessions_app.workspace.files.folder import try_lock
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome

from .net_changes import changes_of
from .store import Store

LEASE_NS = 1_500_000_000
RESULTS_KEPT = 100  # for each author


class Watch(StrEnum):
    """How a command's changes are found."""

    NONE = "none"
    WITNESS = "witness"
    SCAN = "scan"


class RecordedCommand(NamedTuple):
    """One that has begun, and whose changes are not all recorded yet."""

    key: str
    until: int  # the latest time at which it can have run
    alive: bool
    author: str
    copy: str | None  # None if it cannot write
    started: int
    watch: Watch


class CallRecord(NamedTuple):
    home: Path
    author: str
    key: str

    @property
    def marker(self) -> Path:
        return self.home / "running" / self.key

    @property
    def result_file(self) -> Path:
        return self.home / "results" / self.author / self.key

    @property
    def journal(self) -> Path:
        return self.home / "journals" / self.key

    @property
    def guard_journal(self) -> Path:
        return self.home / "git" / f"{self.author} {self.key}"

    def recall(self, store: Store) -> Outcome | None:
        """Return how it ended, if it has."""
        saved = self._saved_ending()
        return saved and saved | {"changes": changes_of(store, self.key)}

    def conclude(self, store: Store, ending: Outcome) -> Outcome:
        """Save how it ended, and return that with its changes. The first ending stands."""
        return self.save_ending(ending) | {"changes": changes_of(store, self.key)}

    def save_ending(self, ending: Outcome) -> Outcome:
        """Return the ending that stands, which is the first that was saved."""
        path = self.result_file
        (folder := path.parent).mkdir(parents=True, exist_ok=True)
        try:
            with open(path, "x") as file:
                file.write(json.dumps(ending))
        except FileExistsError:
            return self._saved_ending() or ending
        if len(os.listdir(folder)) > 2 * RESULTS_KEPT:
            for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-RESULTS_KEPT]:
                old.unlink()
        return ending

    def _saved_ending(self) -> Outcome | None:
        try:
            return json.loads(self.result_file.read_bytes())
        except (FileNotFoundError, ValueError):  # a crash may cut the file short
            return None

    def journal_size(self) -> int:
        try:
            return os.stat(f"{self.home}/journals/{self.key}").st_size
        except FileNotFoundError:
            return 0

    @contextmanager
    def alive(self) -> Iterator[None]:
        """Hold the call's marker, which tells others that its worker lives."""
        for folder in (self.home, self.marker.parent, self.journal.parent, self.guard_journal.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self.marker, "a") as marker:
            if not try_lock(marker):
                raise WorkspaceError("This very call is running already.")
            yield

    def is_alive(self) -> bool:
        try:
            with open(self.marker) as marker:
                return not try_lock(marker, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def begin(self, copy: str | None, watch: Watch) -> None:
        self.marker.write_text(json.dumps([self.author, copy, time.time_ns(), watch]))
        self.extend()

    def has_begun(self) -> bool:
        return self.marker.exists() and self.marker.stat().st_size > 0

    def extend(self, by: int = LEASE_NS) -> None:
        until = time.time_ns() + by
        with suppress(FileNotFoundError):
            os.utime(self.marker, ns=(until, until))

    def beat(self) -> str | None:
        """Note that the command still runs. Return the reason to stop it, if there is one."""
        self.extend()
        return "its work was taken over" if self.result_file.exists() else None

    def note_process(self, pid: int, stop_signal: int) -> None:
        with suppress(OSError):
            self._process_file.write_text(json.dumps([os.uname().nodename, pid, stop_signal, time.time()]))

    def kill(self) -> None:
        """Stop the command of a frozen worker, if it is on this machine."""
        import psutil

        with suppress(OSError, ValueError, psutil.Error):
            machine, pid, stop_signal, started = json.loads(self._process_file.read_bytes())
            if machine == os.uname().nodename and abs(psutil.Process(pid).create_time() - started) < 2:
                os.killpg(pid, stop_signal)
                os.killpg(pid, signal.SIGCONT)

    @property
    def _process_file(self) -> Path:
        return self.home / f"process {self.key}"

    def close(self) -> None:
        for file in (self.journal, self.marker, self._process_file):
            file.unlink(missing_ok=True)


def commands(home: Path) -> list[RecordedCommand]:
    found = []
    for key in os.listdir(running) if os.path.isdir(running := f"{home}/running") else ():
        # A marker is empty until its command begins.
        with suppress(FileNotFoundError, ValueError), open(f"{running}/{key}", "rb", buffering=0) as marker:
            author, copy, *details = json.loads(marker.readall())
            # Release 0.1.0 scanned for every command, and had three details, with the time in the middle.
            started, watch = details if len(details) == 2 else (details[1], Watch.SCAN)
            alive, until = not try_lock(marker, fcntl.LOCK_SH), os.fstat(marker.fileno()).st_mtime_ns
            found.append(RecordedCommand(key, until, alive, author, copy, started, Watch(watch)))
    return found
