"""The files through which any worker can read, wait for and stop a background process.

The worker that runs a process keeps its marker locked, so an unlocked marker means that the process is dead.
"""

import asyncio
import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from .lasting_folders import OUTPUT_IN_SANDBOX, FamilyFolders

POLL_SECONDS = 0.03
STOP_SECONDS = 15
MOST_LOGS = 100  # in one session


class ProcessState(TypedDict):
    author: str
    size: int  # of all its output, in bytes
    tail: str  # the last of those bytes as Latin-1, for when the log is full
    notes: list[str]  # from Retinue, such as the hosts that were refused
    ending: NotRequired[str]  # how it ended, in words that follow "it"
    exit_code: NotRequired[int]  # if it ended by itself


class ProcessFiles(NamedTuple):
    folders: FamilyFolders
    process_id: str

    @property
    def log(self) -> Path:
        return self.folders.output / f"{self.process_id}.log"

    @property
    def marker(self) -> Path:
        return _running(self.folders.state) / f"{self.folders.family} {self.process_id}"

    def _file(self, kind: str) -> Path:
        return self.folders.top / "processes" / f"{self.process_id}.{kind}"

    @contextmanager
    def alive(self, author: str, copy: str) -> Iterator[None]:
        for folder in (self.marker.parent, self._file("json").parent):
            folder.mkdir(parents=True, exist_ok=True)
        with open(self.marker, "w") as marker:
            fcntl.flock(marker, fcntl.LOCK_EX)
            print(json.dumps([author, copy]), file=marker, flush=True)
            try:
                yield
            finally:
                self.marker.unlink(missing_ok=True)

    def remove_old_logs(self) -> None:
        """Keep a session's saved output bounded, at the cost of its oldest commands that have ended."""
        with suppress(OSError):
            logs = list(self.folders.output.glob("*.log"))
            for log in sorted(logs, key=os.path.getmtime)[: -MOST_LOGS // 2] if len(logs) > MOST_LOGS else ():
                if not ProcessFiles(self.folders, log.stem).is_alive():
                    log.unlink()

    def log_shown_as(self, *, sandboxed: bool) -> str:
        return f"{OUTPUT_IN_SANDBOX}/{self.log.name}" if sandboxed else str(self.log)

    def is_alive(self) -> bool:
        try:
            with open(self.marker) as marker:
                fcntl.flock(marker, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def save(self, state: ProcessState) -> None:
        staged = self._file("staged")
        with suppress(OSError):  # the session has been deleted, or the disk is full
            staged.write_text(json.dumps(state))
            staged.replace(self._file("json"))

    def state(self) -> ProcessState | None:
        try:
            return json.loads(self._file("json").read_bytes())
        except (FileNotFoundError, ValueError):  # a power cut may leave the file empty
            return None

    def read_so_far(self, reader: str) -> tuple[int, int]:
        """How many bytes of output, and how many notes, that agent has been given."""
        try:
            size, notes = json.loads(self._file(f"{reader}.read").read_bytes())
        except (FileNotFoundError, ValueError):
            return 0, 0
        return size, notes

    def mark_read(self, reader: str, size: int, notes: int) -> None:
        self._file(f"{reader}.read").write_text(json.dumps([size, notes]))

    def stop_request(self) -> str | None:
        """Why someone wants it stopped, if they do."""
        try:
            return self._file("stop").read_text()
        except FileNotFoundError:
            return None

    async def stop(self, cause: str) -> None:
        """Ask its worker to stop it, and wait until that is done or the worker plainly does not answer."""
        with suppress(FileNotFoundError):
            self._file("stop").write_text(cause)
        deadline = time.monotonic() + STOP_SECONDS
        while self.is_alive() and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)


def count_processes(folders: FamilyFolders, author: str) -> int:
    """How many background processes that agent has running."""
    return sum(owner == author and files.is_alive() for files, owner, _ in _marked(folders.state))


async def stop_processes_in(state: Path, copy: str) -> None:
    """Stop the background processes in a private copy, whichever workers run them."""
    await _stop([files for files, _, folder in _marked(state) if folder == copy], "its agent finished")


async def stop_processes_of(state: Path, families: list[str] | None = None) -> None:
    """Stop the background processes of those sessions, or of all, before their files are removed."""
    found = [files for files, *_ in _marked(state) if families is None or files.folders.family in families]
    await _stop(found, "its session was deleted")


async def _stop(processes: list[ProcessFiles], cause: str) -> None:
    await asyncio.gather(*(files.stop(cause) for files in processes))
    for files in processes:
        if not files.is_alive():
            files.marker.unlink(missing_ok=True)  # a worker that was killed leaves it behind


def _marked(state: Path) -> Iterator[tuple[ProcessFiles, str, str]]:
    """Each process that has a marker, with its author and its copy."""
    for marker in _running(state).glob("* *"):
        with suppress(FileNotFoundError, ValueError):  # it has just ended, or is only starting
            family, process_id = marker.name.split()
            author, copy = json.loads(marker.read_bytes())
            yield ProcessFiles(FamilyFolders(state, family), process_id), author, copy


def _running(state: Path) -> Path:
    return state / "sandboxes" / "running processes"
