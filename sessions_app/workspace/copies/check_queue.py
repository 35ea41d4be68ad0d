"""The copies that wait for their check, in any process.

A ticket counts only while its process holds a lock on it, so the work of an agent that has been cancelled,
or whose worker has died, is not landed by another.
"""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from sessions_app.workspace.files.folder import try_lock
from sessions_app.workspace.types.outcomes import Outcome

from .lock_files import save_json


@dataclass(frozen=True)
class CheckTicket:
    key: str  # of the call
    merge_key: str
    author: str
    copy: str
    terms: str  # tickets with the same terms can share a run: the command, and with what rights it runs
    arrived: int
    is_kept: bool = False  # the work awaits a decision, and its agent has ended


class CheckQueue:
    def __init__(self, home: Path) -> None:
        self._waiting, self._records = home / "checks", home / "copy-records"
        self._waiting.mkdir(exist_ok=True)

    @contextmanager
    def wait_with(self, ticket: CheckTicket) -> Iterator[None]:
        staged = self._waiting / f"{ticket.key}.{time.time_ns()}"
        with open(staged, "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            json.dump(asdict(ticket), file)
            file.flush()
            staged.rename(self._file_of(ticket))
            try:
                yield
            finally:
                self._file_of(ticket).unlink(missing_ok=True)

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Whether the caller may run checks now. They take turns, so each sees the last one's merges."""
        with open(self._waiting / "turn.lock", "a") as file:
            yield try_lock(file, fcntl.LOCK_EX)

    def sharing_a_run_with(self, ticket: CheckTicket) -> list[CheckTicket]:
        """The other tickets with its terms, oldest first."""
        found = []
        for path in self._waiting.glob("*.ticket"):
            with suppress(FileNotFoundError):
                found.append(CheckTicket(**json.loads(path.read_bytes())))
        others = (each for each in found if each.terms == ticket.terms and each.key != ticket.key)
        return sorted(filter(self.is_waiting, others), key=lambda each: each.arrived)

    def is_waiting(self, ticket: CheckTicket) -> bool:
        with suppress(FileNotFoundError), open(self._file_of(ticket)) as file:
            return not try_lock(file, fcntl.LOCK_SH) and not self.verdict(ticket)
        return False

    def note_run(self, ticket: CheckTicket) -> None:
        """Record that the command is about to run for this call."""
        self._record_of(ticket, "ran").parent.mkdir(exist_ok=True)
        self._record_of(ticket, "ran").touch()

    def has_run(self, ticket: CheckTicket) -> bool:
        return self._record_of(ticket, "ran").exists()

    def give_verdict(self, ticket: CheckTicket, verdict: Outcome) -> None:
        self.note_run(ticket)
        save_json(self._record_of(ticket, "verdict"), verdict)

    def verdict(self, ticket: CheckTicket) -> Outcome | None:
        with suppress(FileNotFoundError):
            return json.loads(self._record_of(ticket, "verdict").read_bytes())
        return None

    def _file_of(self, ticket: CheckTicket) -> Path:
        return self._waiting / f"{ticket.key}.ticket"

    def _record_of(self, ticket: CheckTicket, kind: str) -> Path:
        return self._records / f"{ticket.copy}.checks" / f"{ticket.key}.{kind}"
