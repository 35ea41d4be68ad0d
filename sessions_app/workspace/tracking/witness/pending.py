"""The changes that a command has begun. Each is ended, by reading the path again, as soon as it is over.

What the user or another agent does to the file after that is not the command's. A change is over when the
calls that named the path have returned, and no process has the file open for writing.
"""

import os
import stat
import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.files.versions import describes, digest_of, is_unread, version

from .journal import JournalEntry, JournalWriter
from .keeping import Keeper
from .open_files import CloseCounter, has_writer, is_open_for_writing
from .path_locks import Claims
from .stopped_calls import CallUnderway

SOON, SELDOM = 0.002, 0.05  # seconds between looks at a change that is not over
CLOSING_SECONDS = 1.0  # for the processes that a command leaves behind to die, which closes their files
# Each reading of a file adds a copy to the journal. Once a path has had this many, or this many bytes, its
# changes are gathered for a time that grows with its size, so that a log costs little however long it runs.
PROMPT_READINGS, PROMPT_BYTES = 20, 16 << 20
GATHERED_BYTES_A_SECOND, LONGEST_GATHERING = 20 << 10, 60

Stamp = tuple[int, ...]  # changes whenever a path does


def _stamp(status: os.stat_result | None) -> Stamp:
    return (status.st_ino, status.st_size, status.st_ctime_ns) if status else ()


@dataclass(slots=True)
class PendingChange:
    entry: JournalEntry
    due: float = 0  # when to look at it next
    calls: list[CallUnderway] = field(default_factory=list)
    opens: int = 0  # by the command
    expected: str = ""  # the unread version that a move brings here
    watch: int | None = None  # from when it was found open
    inode: int | None = None  # from then, unless the command has replaced the file since
    left_as: Stamp | None = None  # how the command left the file, if that is over but has not been read yet
    reported_as: Stamp | None = None  # how the file was when it was last read while open

    def add_call(self, call: CallUnderway, status: os.stat_result | None, *, in_place: bool) -> None:
        if self.left_as not in (None, _stamp(status)):
            self.entry = self.entry._replace(uncertain=True)
        self.calls = [*(each for each in self.calls if not each.returned), call]
        self.inode = self.inode if in_place else None
        self.left_as, self.due = None, 0


class PendingChanges:
    def __init__(self, folder: Folder, journal: JournalWriter, keeper: Keeper, claims: Claims) -> None:
        self._folder, self._journal, self._keeper, self._claims = folder, journal, keeper, claims
        self.by_path: dict[str, PendingChange] = {}
        self.closes = CloseCounter()
        self._readings: dict[str, tuple[int, float]] = {}  # by path: how many, and when the last was

    def begin(self, entry: JournalEntry) -> PendingChange:
        self._journal.add(entry)
        change = self.by_path[entry.path] = PendingChange(entry)
        return change

    def seconds_to_wait(self) -> float | None:
        due = min((change.due for change in self.by_path.values()), default=None)
        return None if due is None else max(due - time.monotonic(), SOON)

    def end_those_over(self, except_for: Container[str] = ()) -> None:
        now, closed = time.monotonic(), self.closes.update()
        for path, change in list(self.by_path.items()):
            if path in except_for or (change.due > now and change.watch not in closed):
                continue
            if all(call.has_returned() for call in change.calls):
                change.due = now + SELDOM
                with suppress(PermissionError):  # it is tried again later
                    self._look_at(change, self._folder.stat(path), now)

    def end_all(self) -> None:
        """End the changes of a command that is over. A file that stays open has someone else's writer."""
        deadline = time.monotonic() + CLOSING_SECONDS
        for path, change in list(self.by_path.items()):
            with suppress(PermissionError):
                while change.left_as is None and is_open_for_writing(
                    self._folder, path, self._folder.stat(path)
                ):
                    if time.monotonic() > deadline:
                        change.entry = change.entry._replace(uncertain=True)
                        break
                    time.sleep(SOON)
                self._end(change, self._folder.stat(path))

    def report_open_files(self) -> None:
        """Write down what has been done so far to the files that are still open. Their changes go on."""
        self.end_those_over()
        for path, change in self.by_path.items():
            with suppress(PermissionError):
                status = self._folder.stat(path)
                if has_doubt := not change.entry.uncertain and self._has_outlasted_its_opens(change, status):
                    change.entry = change.entry._replace(uncertain=True)
                elif change.reported_as == _stamp(status) or time.monotonic() < self._next_reading(
                    path, status
                ):
                    continue
                change.reported_as = _stamp(status)
                if (entry := self._ended(change, status)).after != entry.before or has_doubt:
                    self._journal.add(entry)
                    since = entry.open_since or entry.began
                    change.entry = entry._replace(
                        before=entry.after or "", began=entry.ended, after=None, open_since=since
                    )
                    self._journal.add(change.entry)

    def _has_outlasted_its_opens(self, change: PendingChange, status: os.stat_result | None) -> bool:
        """Say whether a file is open although it has been closed as often as the command has opened it."""
        if (
            change.watch is None
            or change.left_as is not None
            or self.closes.closes[change.watch] < change.opens
        ):
            return False
        return is_open_for_writing(self._folder, change.entry.path, status)

    def _look_at(self, change: PendingChange, status: os.stat_result | None, now: float) -> None:
        if change.left_as is None and self._is_open(change, status):
            change.due = now if change.watch is None else change.due
        elif (next_reading := self._next_reading(change.entry.path, status)) > now:
            change.left_as, change.due = change.left_as or _stamp(status), next_reading
        else:
            self._end(change, status)

    def _next_reading(self, path: str, status: os.stat_result | None) -> float:
        (count, last), size = self._readings.get(path, (0, 0)), status.st_size if status else 0
        is_prompt = count < PROMPT_READINGS and count * size < PROMPT_BYTES
        return 0 if is_prompt else last + min(SELDOM + size / GATHERED_BYTES_A_SECOND, LONGEST_GATHERING)

    def _is_open(self, change: PendingChange, status: os.stat_result | None) -> bool:
        path = change.entry.path
        if not (status and stat.S_ISREG(status.st_mode) and has_writer(self._folder, path)):
            return False
        # Most files are closed again at once, and are not worth a watch.
        if change.watch is None and time.time_ns() - change.entry.began > SOON * 1e9:
            with suppress(OSError):
                change.watch, change.inode = self.closes.watch(self._folder, path), status.st_ino
            return has_writer(self._folder, path)
        return True

    def _ended(self, change: PendingChange, status: os.stat_result | None) -> JournalEntry:
        entry = change.entry
        self._readings[entry.path] = self._readings.get(entry.path, (0,))[0] + 1, time.monotonic()
        known = next((each for each in (change.expected, entry.before) if is_unread(each)), "")
        if status and known and describes(known, status):
            after = version(status.st_mode, digest_of(known))
        else:
            after = self._keeper.version(entry.path, status, entry.ignored)
        uncertain = entry.uncertain or self._had_another_writer(change, status)
        return entry._replace(after=after, ended=time.time_ns(), uncertain=uncertain)

    def _had_another_writer(self, change: PendingChange, status: os.stat_result | None) -> bool:
        """Say whether someone else has written or replaced the file since the change began, or may have."""
        if change.left_as not in (None, _stamp(status)):
            return True
        if change.watch is None:
            return False
        replaced = change.inode not in (None, status and status.st_ino)
        return replaced or change.watch < 0 or self.closes.closes[change.watch] > change.opens

    def _end(self, change: PendingChange, status: os.stat_result | None) -> None:
        path = change.entry.path
        if change.watch is not None:
            self.closes.update()
        self._journal.add(self._ended(change, status))
        self._journal.flush()  # whoever takes the claim next must find this change
        self._claims.release(path)
        if change.watch is not None:
            self.closes.unwatch(change.watch)
        del self.by_path[path]
