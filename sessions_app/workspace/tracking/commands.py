"""A command's life: marking it as begun, running it, recording its changes, and settling it after a crash."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import closing

from sessions_app.workspace.files.folder import Folder, within
from sessions_app.workspace.git.guard import GitGuard
from sessions_app.workspace.git.inner_paths import git_folder_of
from sessions_app.workspace.git.repositories import repository_of
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.sandbox.processes import Program, Spawn
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.changes import Change
from sessions_app.workspace.types.outcomes import Outcome, outcome

from . import call_records, collecting, edit_log
from .call_records import CallRecord, Watch
from .collecting import CUT_SHORT
from .edit_log import Edit
from .net_changes import net_changes
from .store import Store
from .witness.journal import is_being_written
from .witness.launching import WitnessedLaunch, can_watch
from .witness.recorder import Assignment
from .workspace import Workspace

SETTLE_SECONDS = 1.5  # for a command that was killed to be gone, and again for its witness
ROOM_SECONDS = 0.5
SCAN_SHARE = 0.05  # of the time that a long command without a witness runs, which scans may take
UNTRACKED = "\n[Its changes could not be tracked: {}]"


class TrackedCommand:
    """One command, whose changes to `folder` are credited to the author of `call`."""

    def __init__(
        self,
        workspace: Workspace,
        call: CallRecord,
        folder: Folder,
        *,
        sandboxed: bool,
        may_write: bool,
    ) -> None:
        self.workspace, self.call, self.folder = workspace, call, folder
        self.sandboxed, self.may_write = sandboxed, may_write
        self.has_witness = sandboxed and may_write and can_watch()
        self._launch: WitnessedLaunch | None = None
        self._guard: GitGuard | None = None  # for a sandboxed command that has no witness to ask it
        self._reported: set[Edit] = set()
        self._reported_journal_size = 0
        self._next_scan = 0.0
        self._has_edits_on_its_behalf = False

    async def run(self, execute: Callable[[Spawn], Awaitable[Outcome]]) -> Outcome:
        """Await `execute`, unless this call has run before. It must start its program with what it is given.

        If this is cancelled, the command is killed, and `settle` or the next call records its changes.
        """
        with self.call.alive():
            try:
                if earlier := await self.workspace.locked(self._begin):
                    return earlier
            except WorkspaceError:
                if not self.call.has_begun():
                    self.call.close()
                raise
            if not self._launch:
                return await self._record(await self._execute(execute, Program))
            with closing(self._launch):
                result = await self._execute(execute, self._launch.spawn)
                note = await self._launch.finish()
            return await self._record(result | {"text": result["text"] + note})

    async def changes_so_far(self) -> list[Change]:
        """Return the net changes to the paths that the running command has changed since the last time."""
        if self._launch and self.call.journal.exists():
            await self._launch.flush()
            if (size := self.call.journal_size()) in (0, self._reported_journal_size):
                return []
            changes = await self.workspace.locked(self._new_changes)
            self._reported_journal_size = size
            return changes
        if self.has_witness or not self.may_write or (began := time.monotonic()) < self._next_scan:
            return []
        changes = await self.workspace.locked(self._new_changes)
        self._next_scan = began + (time.monotonic() - began) / SCAN_SHARE
        return changes

    async def on_its_behalf(self, git_files: list[str], action: Callable[[], str]) -> str:
        """Run `action`, and credit the command with what it does to these absolute paths in a git folder."""

        def run(store: Store) -> str:
            paths = [os.path.relpath(file, self.folder.root) for file in git_files]
            before = {path: store.capture(self.folder, path) for path in paths}
            result = action()
            for path in paths:
                if (after := store.capture(self.folder, path)) != before[path]:
                    edit = Edit(None, "", self.call.author, self.call.key, path, before[path], after)
                    edit_log.record(store, [edit._replace(ignored=git_folder_of(path))])
            return result

        self._has_edits_on_its_behalf = True
        return await self.workspace.locked(run)

    async def _execute(self, execute: Callable[[Spawn], Awaitable[Outcome]], spawn: Spawn) -> Outcome:
        try:
            return await execute(spawn)
        finally:
            self.call.extend(0)

    async def _record(self, result: Outcome) -> Outcome:
        """Record a command that has run. No fault of Retinue's may take the place of its output."""
        while True:
            try:
                if self._has_changed_nothing():
                    return await self.workspace.unlocked(lambda: self._end_unchanged(result))
                return await self.workspace.locked(lambda store: self._end(store, result))
            except WorkspaceError as error:
                if not self.workspace.is_out_of_room():
                    return result | {"text": result["text"] + UNTRACKED.format(error)}
            while self.workspace.is_out_of_room():
                await asyncio.sleep(ROOM_SECONDS)

    def _begin(self, store: Store) -> Outcome | None:
        folder, call = self.folder, self.call
        if call.has_begun() or call.result_file.exists():
            return _close(store, folder, call)
        watch = Watch.NONE
        if self.has_witness:
            watch, self._launch = Watch.WITNESS, WitnessedLaunch(self._assignment(), call.journal)
        elif self.may_write and not folder.copy:  # a merge finds a copy's work for itself
            watch = Watch.SCAN
            is_scanned = any(each.watch == Watch.SCAN for each in call_records.commands(store.home))
            collecting.catch_up(store, folder)
            if not is_scanned:
                collecting.scan(store, folder)
                store.commit()
            if self.sandboxed:
                self._guard = GitGuard(folder, call.guard_journal)
                self._guard.without_witness()
        call.begin(folder.copy if self.may_write else None, watch)
        return None

    def _assignment(self) -> Assignment:
        folder = self.folder
        repository = None if folder.copy else repository_of(folder)
        history = repository.common if repository and not within(repository.common, folder.root) else ""
        surroundings = collecting.surroundings_of(folder)
        sandbox = os.path.realpath(str(bubblewrap.program()))
        return Assignment(
            self.workspace.home, folder, surroundings, history, self.call.guard_journal, sandbox
        )

    def _new_changes(self, store: Store) -> list[Change]:
        collecting.catch_up(store, self.folder)
        edits = set(edit_log.select(store, "key = ?", self.call.key))
        new, self._reported = edits - self._reported, edits
        return net_changes(store, new)

    def _has_changed_nothing(self) -> bool:
        """Whether that is certain. Most commands only read, and so need not wait for the store."""
        if self._has_edits_on_its_behalf:
            return False
        return (
            self._launch.has_finished and not self.call.journal_size() if self._launch else not self.may_write
        )

    def _end_unchanged(self, result: Outcome) -> Outcome:
        ending = self.call.save_ending(result)
        self.call.close()
        return ending

    def _end(self, store: Store, result: Outcome) -> Outcome:
        text = result["text"] + (self._guard.finish() if self._guard else "")
        try:
            if self.may_write:
                collecting.catch_up(store, self.folder, ending=self.call.key)
        except (WorkspaceError, OSError) as error:
            text += UNTRACKED.format(self.workspace.explain(error))
        ending = self.call.conclude(store, result | {"text": text})
        collecting.close(store, self.call)
        return ending


async def settle(workspace: Workspace, call: CallRecord, copy: str) -> Outcome:
    """Record what a call did before it was cut short. Then it can never begin, even in a frozen worker."""
    try:
        await _wait_while(call.is_alive)
        if call.is_alive():
            call.kill()
        await _wait_while(lambda: is_being_written(call.journal))
        return await workspace.locked(lambda store: _close(store, workspace.folder_of(copy), call))
    except WorkspaceError as error:
        return outcome(f"{CUT_SHORT} {error}", failed=True)


async def _wait_while(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + SETTLE_SECONDS
    while condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.02)


def _close(store: Store, folder: Folder, call: CallRecord) -> Outcome:
    if call.has_begun() and os.path.isdir(folder.path):
        if call.is_alive():
            call.kill()
        collecting.catch_up(store, folder, ending=call.key)
    ending = call.conclude(store, outcome(CUT_SHORT, failed=True))
    collecting.close(store, call)
    return ending
