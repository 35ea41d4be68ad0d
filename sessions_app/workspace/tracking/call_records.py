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
from pathlib import Path
from typing import NamedTuple

from sessions_app.workspace.git.settings_guard import Settings
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome

from .edit_log import changes_of
from .store import Store

LEASE_NS = 1_500_000_000
RESULTS_KEPT = 100  # for each author


class Command(NamedTuple):
    key: str
    until: int
    alive: bool
    author: str
    copy: str | None  # None if it cannot write
    text: str
    started: int
    git_settings: Settings | None  # as they were before it, if it may not change them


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

    def recall(self, store: Store) -> Outcome | None:
        """How it ended, if it has."""
        try:
            saved = json.loads(self.result_file.read_bytes())
        except (FileNotFoundError, ValueError):  # a crash may cut the file short
            return None
        return saved | {"changes": changes_of(store, self.key)}

    def conclude(self, store: Store, ending: Outcome) -> Outcome:
        """The first ending stands."""
        if earlier := self.recall(store):
            return earlier
        folder = self.result_file.parent
        folder.mkdir(parents=True, exist_ok=True)
        self.result_file.write_text(json.dumps(ending))
        if len(os.listdir(folder)) > 2 * RESULTS_KEPT:
            for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-RESULTS_KEPT]:
                old.unlink()
        ending["changes"] = changes_of(store, self.key)
        return ending

    @contextmanager
    def alive(self) -> Iterator[None]:
        for folder in (self.home, self.marker.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self.marker, "a") as marker:
            try:
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise WorkspaceError("This very call is running already.") from None
            yield

    def is_alive(self) -> bool:
        try:
            with open(self.marker) as marker:
                fcntl.flock(marker, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def begin(self, copy: str | None, command: str, git_settings: Settings | None) -> None:
        """From here on, changes to that copy may be this command's."""
        self.marker.write_text(
            json.dumps([self.author, copy, command[:20_000], time.time_ns(), git_settings])
        )
        self.extend()

    def has_begun(self) -> bool:
        return self.marker.exists() and self.marker.stat().st_size > 0

    def extend(self, by: int = LEASE_NS) -> None:
        until = time.time_ns() + by
        with suppress(FileNotFoundError):
            os.utime(self.marker, ns=(until, until))

    def beat(self) -> str | None:
        """The reason to stop the command, if there is one."""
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
        self.marker.unlink(missing_ok=True)
        self._process_file.unlink(missing_ok=True)


def commands(home: Path, copy: str) -> list[Command]:
    """Those that have begun in this copy, and whose last changes no scan has seen."""
    found = []
    for marker in home.glob("running/*"):
        with suppress(FileNotFoundError, ValueError):
            details = json.loads(marker.read_bytes())
            alive = CallRecord(home, details[0], marker.name).is_alive()
            found.append(Command(marker.name, marker.stat().st_mtime_ns, alive, *details))
    return [command for command in found if command.copy == copy]
