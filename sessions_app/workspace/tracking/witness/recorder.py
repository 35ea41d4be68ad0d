"""Turns what a command is about to do into changes to a folder's paths, and keeps what those paths hold."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sessions_app.workspace.files.folder import STAGING_NAME, Folder, within
from sessions_app.workspace.files.versions import ABSENT, NOT_KEPT, TOO_MANY_NEW, is_unread
from sessions_app.workspace.git.ignores import Ignores, Surroundings
from sessions_app.workspace.git.inner_paths import git_folder_of

from .allowances import MOST_NEW, MOST_OLD, Allowance
from .hard_links import HardLinks
from .journal import JournalEntry, JournalWriter
from .keeping import Keeper
from .open_files import is_open_for_writing
from .path_locks import Claims
from .pending import PendingChange, PendingChanges
from .stopped_calls import CallUnderway, Intent


class Assignment(NamedTuple):
    """What a witness is told of its command."""

    home: Path  # the workspace's records
    folder: Folder
    surroundings: Surroundings
    history: str  # the repository's git folder, if that is outside the workspace
    guard_journal: Path
    bubblewrap: str  # the real path of the program


class Recorder:
    def __init__(self, assignment: Assignment, journal: JournalWriter) -> None:
        self._assignment, self._folder, self._journal = assignment, assignment.folder, journal
        self._keeper = Keeper(assignment.home, self._folder, journal)
        self._claims = Claims(assignment.home, self._folder)
        self.pending = PendingChanges(self._folder, journal, self._keeper, self._claims)
        self._rules = [Ignores(self._folder, assignment.surroundings)]  # the first, and then the latest
        self._rules_are_stale = False
        self._new, self._old = Allowance(MOST_NEW), Allowance(MOST_OLD)
        self._overflowed: set[tuple[str, str]] = set()  # ignored folders, each with NOT_KEPT or TOO_MANY_NEW
        self._recorded: dict[str, bool] = {}  # for each path that has been seen, whether its changes are
        self._made: set[str] = set()  # paths that hold nothing from before the command
        self._carried: dict[str, str] = {}  # where ignored files were moved to, and their `ignored` there
        self._links = HardLinks(self._folder, Ignores(self._folder, assignment.surroundings))
        self._contested: set[str] = set()  # paths whose claim was waited for in vain

    def close(self) -> None:
        self._claims.close()
        self.pending.closes.close()

    def prepare(self, intent: Intent, call: CallUnderway) -> None:
        """Begin a change to each path that the call may change."""
        path, source = self._relative(intent.path), self._relative(intent.source)
        self.pending.end_those_over(except_for=(path, source))
        if not path:
            if intent.kind == "rename" and source and within(intent.path, self._folder.root):
                for inner, found in self._tree(source):  # it is going to a name that the records leave out
                    self._touch(source + inner, found, call, with_folder=bool(inner))
            return
        status = self._folder.stat(path)
        if intent.kind == "rename" and source:
            self._folder.before_rename(f"/proc/{call.stop.thread}/root{self._folder.root}", source)
            self._move(source, path, call)
        elif intent.kind == "write":
            for name in self._links.names_of(path, status):
                if change := self._touch(name, status, call, in_place=True):
                    change.opens += intent.opens
        elif path in self.pending.by_path or not _will_fail(intent, status):
            self._touch(path, status, call, is_folder=intent.kind == "mkdir")
            if source and (linked := self._folder.stat(source)):
                self._links.note(linked, source, path)

    def _relative(self, absolute: str) -> str:
        """Return a path as the records name it, or "" if they leave it out."""
        root, history = self._folder.root, self._assignment.history
        if within(absolute, root):
            path = absolute[len(root) :].lstrip("/")
        elif history and within(absolute, history):
            path = os.path.relpath(absolute, root)
        else:
            return ""
        is_temporary = path.endswith(STAGING_NAME) or (path.endswith(".lock") and git_folder_of(path))
        return "" if is_temporary or self._folder.hides(path) else path

    def _touch(
        self,
        path: str,
        status: os.stat_result | None,
        call: CallUnderway,
        *,
        is_folder: bool = False,
        in_place: bool = False,
        with_folder: bool = False,
        moved_as: str = "",
    ) -> PendingChange | None:
        """Return the path's pending change, which begins now if there is none, or None if it is left out.

        `with_folder` is for the contents of a folder that moves, and `moved_as` for an ignored file.
        """
        if not (change := self.pending.by_path.get(path)):
            is_folder = stat.S_ISDIR(status.st_mode) if status else is_folder
            ignored = moved_as or self._ignored(path, status, is_folder)
            if path not in self._recorded:
                self._recorded[path] = bool(moved_as) or self._is_worth_recording(path, status, ignored)
                if not status:
                    self._made.add(path)
            if (ignored and self._folder.copy) or not (moved_as or self._recorded[path]):
                return None
            claimed = with_folder or self._claim(path)
            began, status = time.time_ns(), status if with_folder else self._folder.stat(path)
            read = not (status and with_folder and moved_as) or self._old.spend(ignored)
            before = self._keeper.version(path, status, ignored, read)
            # The command's own open files have a pending change, so this writer is someone else.
            uncertain = not claimed or (in_place and is_open_for_writing(self._folder, path, status))
            change = self.pending.begin(JournalEntry(path, before, began, ignored, bool(moved_as), uncertain))
        if not (with_folder and moved_as):
            self._keeper.rescue(path, change.entry.before, in_place=in_place)
        change.add_call(call, status, in_place=in_place)
        self._rules_are_stale |= path.endswith(".gitignore")
        return change

    def _claim(self, path: str) -> bool:
        if self._claims.take(path, self.pending.end_those_over, patient=path not in self._contested):
            return True
        self._contested.add(path)
        return False

    def _ignored(self, path: str, status: os.stat_result | None, is_folder: bool) -> str:
        """Judge a path by the latest rules and, if it was there before the command, by the first too."""
        if self._rules_are_stale:
            self._rules[1:] = [Ignores(self._folder, self._assignment.surroundings)]
            self._rules_are_stale = any(name.endswith(".gitignore") for name in self.pending.by_path)
        first = self._rules[0].outermost(path, is_folder)  # always, so that rules are read before they change
        if len(self._rules) == 1 or (first and status and path not in self._made):
            return self._carried.get(path) or first
        return self._carried.get(path) or self._rules[1].outermost(path, is_folder)

    def _is_worth_recording(self, path: str, status: os.stat_result | None, ignored: str) -> bool:
        if (
            ignored in ("", path)
            or git_folder_of(path)
            or (self._old if status else self._new).spend(ignored)
        ):
            return True
        mark = NOT_KEPT if status else TOO_MANY_NEW
        if (ignored, mark) not in self._overflowed and not self._folder.copy:
            self._overflowed.add((ignored, mark))
            now = time.time_ns()
            self._journal.add(JournalEntry(f"{ignored}/", ABSENT, now, ignored, after=mark, ended=now))
        return False

    def _move(self, source: str, target: str, call: CallUnderway) -> None:
        """Record a rename as a removal and a creation, of a file or of all that a folder holds.

        An ignored file stays ignored where it arrives, so that its content enters no diff.
        """
        for inner, status in self._tree(source):
            old, new, is_folder = source + inner, target + inner, stat.S_ISDIR(status.st_mode)
            ignored = "" if old in self._made else self._ignored(old, status, is_folder)
            replaced = self._folder.stat(new)
            if not is_folder and status.st_nlink > 1:
                self._links.note(status, new)
            arrives_as = ""
            if ignored and not replaced:
                arrives_as = target + ignored[len(source) :] if within(ignored, source) else target
                self._carried[new] = arrives_as = git_folder_of(new) or arrives_as
            left = self._touch(old, status, call, with_folder=bool(inner), moved_as=arrives_as and ignored)
            arrived = self._touch(
                new, replaced, call, is_folder=is_folder, with_folder=bool(inner), moved_as=arrives_as
            )
            if old not in self._made:
                self._made.discard(new)
                self._recorded[new] |= bool(arrives_as)
            if left and arrived and is_unread(left.entry.before):
                arrived.expected = left.entry.before

    def _tree(self, top: str) -> Iterator[tuple[str, os.stat_result]]:
        """Give `top` and all below it that is not hidden, each by what its path adds to `top`."""
        waiting = [""]
        while waiting:
            inner = waiting.pop()
            with suppress(OSError):
                if not self._folder.hides(top + inner) and (status := self._folder.stat(top + inner)):
                    yield inner, status
                    if stat.S_ISDIR(status.st_mode):
                        waiting += [f"{inner}/{name}" for name in self._folder.names(top + inner)]


def _will_fail(intent: Intent, status: os.stat_result | None) -> bool:
    """Say whether the call removes what is not there, or makes what is."""
    return intent.kind != "rename" and bool(status) != (intent.kind == "remove")
