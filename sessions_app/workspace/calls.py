"""Records of calls with effects, so that each happens once and a crash can be cleared up after.

A running command has a marker, locked by its worker. The marker's modification time is kept a little
ahead of the clock until the command ends, so it tells how late even a crashed one can have run.
"""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

LEASE_NS = 1_500_000_000
RESULTS_KEPT = 100  # for each author


class Command(NamedTuple):
    key: str
    author: str
    copy: str
    text: str
    started: int
    until: int
    alive: bool


class Call(NamedTuple):
    home: Path
    author: str
    key: str

    @property
    def marker(self) -> Path:
        return self.home / "running" / self.key

    @property
    def result_file(self) -> Path:
        return self.home / "results" / self.author / self.key

    def result(self) -> Any:
        try:
            return json.loads(self.result_file.read_bytes())
        except (FileNotFoundError, ValueError):  # a crash may cut the file short
            return None

    def save(self, result: Any) -> None:
        folder = self.result_file.parent
        folder.mkdir(parents=True, exist_ok=True)
        self.result_file.write_text(json.dumps(result))
        if len(os.listdir(folder)) > 2 * RESULTS_KEPT:
            for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-RESULTS_KEPT]:
                old.unlink()

    @contextmanager
    def alive(self) -> Iterator[None]:
        """Raises BlockingIOError if the call is running already."""
        self.marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self.marker, "a") as marker:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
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

    def begin(self, copy: str | None, command: str) -> None:
        """From here on, changes to that copy may be this command's. With None, it cannot write."""
        self.marker.write_text(json.dumps([self.author, copy, command[:20_000], time.time_ns()]))
        self.extend()

    def extend(self, by: int = LEASE_NS) -> None:
        until = time.time_ns() + by
        with suppress(FileNotFoundError):
            os.utime(self.marker, ns=(until, until))

    def beat(self) -> str | None:
        """The reason to stop the command, if there is one."""
        self.extend()
        return "its work was cancelled or taken over" if self._stop.exists() or self.result() else None

    def ask_to_stop(self) -> None:
        self._stop.touch()

    @property
    def _stop(self) -> Path:
        return self.marker.with_name(f"{self.key} stop")

    def close(self) -> None:
        self.marker.unlink(missing_ok=True)
        self._stop.unlink(missing_ok=True)


def commands(home: Path, copy: str) -> list[Command]:
    """Those that have begun in this copy, and whose last changes no scan has seen."""
    found = []
    for marker in home.glob("running/*"):
        with suppress(FileNotFoundError, ValueError):
            author, place, text, started = json.loads(marker.read_bytes())
            if place == copy:
                alive = Call(home, author, marker.name).is_alive()
                found.append(
                    Command(marker.name, author, copy, text, started, marker.stat().st_mtime_ns, alive)
                )
    return found
