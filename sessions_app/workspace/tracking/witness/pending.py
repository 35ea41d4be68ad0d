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

from .claims import Claims
from .journal import JournalEntry, JournalWriter
from .keeping import Keeper
from .open_files import CloseCounter, has_writer
from .stopped_calls import CallUnderway

SOON, SELDOM = 0.002, 0.05  # seconds between looks at a change that is not over
PROMPT_ENDS = 20  # for one path. After these its changes are gathered, so that a loop of writes stays cheap.
LONGEST_GATHERING = 1.0


@dataclass(slots=True)
class PendingChange:
    entry: JournalEntry
    due: float  # when to look at it next
    calls: list[CallUnderway] = field(default_factory=list)
    opens: int = 0  # by the command
    expected: str = ""  # the unread version that a move brings here
    watch: int | None = None  # from when it was found open
    inode: int | None = None  # from then, unless the command has replaced the file since


class PendingChanges:
    def __init__(self, folder: Folder, journal: JournalWriter, keeper: Keeper, claims: Claims) -> None:
        self._folder, self._journal, self._keeper, self._claims = folder, journal, keeper, claims
        self.by_path: dict[str, PendingChange] = {}
        self.closes = CloseCounter()
        self._ends: dict[str, int] = {}

    def begin(self, entry: JournalEntry) -> PendingChange:
        self._journal.add(entry)
        delay = min(max(self._ends.get(entry.path, 0) - PROMPT_ENDS, 0) * SOON, LONGEST_GATHERING)
        change = self.by_path[entry.path] = PendingChange(entry, time.monotonic() + delay)
        return change

    def seconds_to_wait(self) -> float | None:
        due = min((change.due for change in self.by_path.values()), default=None)
        return due and max(due - time.monotonic(), SOON)

    def end_those_over(self, except_for: Container[str] = ()) -> None:
        now, closed = time.monotonic(), self.closes.update()
        for path, change in list(self.by_path.items()):
            if path in except_for or (change.due > now and change.watch not in closed):
                continue
            if all(call.has_returned() for call in change.calls):
                with suppress(PermissionError):  # it is tried again when the command ends
                    if not self._is_open(change, status := self._folder.stat(path)):
                        self._end(change, status)
                        continue
                change.due = now + SELDOM * (change.watch is not None)

    def end_all(self, *, for_now: bool = False) -> None:
        """End every change. With `for_now`, those that are not over go on from what the file holds."""
        self.end_those_over()
        for path, change in list(self.by_path.items()):
            with suppress(PermissionError):
                if not for_now:
                    self._end(change, self._folder.stat(path))
                elif (entry := self._ended(change, self._folder.stat(path))).after != entry.before:
                    self._journal.add(entry)
                    change.entry = entry._replace(before=entry.after or "", began=entry.ended, after=None)
                    self._journal.add(change.entry)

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
        known = next((each for each in (change.expected, entry.before) if is_unread(each)), "")
        if status and known and describes(known, status):
            after = version(status.st_mode, digest_of(known))
        else:
            after = self._keeper.version(entry.path, status, entry.ignored)
        uncertain = entry.uncertain or self._had_another_writer(change, status)
        return entry._replace(after=after, ended=time.time_ns(), uncertain=uncertain)

    def _had_another_writer(self, change: PendingChange, status: os.stat_result | None) -> bool:
        """Say whether someone else wrote or replaced the file while the command had it open, or may have."""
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
        self._ends[path] = self._ends.get(path, 0) + 1
