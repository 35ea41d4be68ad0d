"""A scratch copy of the workspace with the work of some copies merged in, for a check to run on."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from sessions_app.workspace.sandbox.lasting_folders import remove_tmp_of
from sessions_app.workspace.tracking import edit_log
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.merges import report_of

from . import closing, conflicts, copy_work, landing, leftovers, making, starts, three_way
from .check_queue import CheckTicket
from .copy_work import CopyWork
from .file_versions import are_same, version_at
from .handles import Copy
from .landing import Landing
from .leftovers import listed
from .lock_files import locked
from .three_way import Merged


@dataclass
class Entrant:
    ticket: CheckTicket
    work: CopyWork
    merged: Merged
    latest_step: str  # the copy's, when its work was read. A cancel, a drop and a follow-up each add one.


class Trial:
    """Call `build`, run the check in `folder`, perhaps `land`, and then `close`. Each of those blocks."""

    def __init__(self, leader: Copy) -> None:
        self.copy = leader.for_checks()
        self.entrants: list[Entrant] = []
        self.refusals: dict[CheckTicket, str] = {}  # why each could not be merged
        self._scratch_folders = ExitStack()
        self._busy = threading.Lock()  # after a cancel, `close` can be called while another step goes on

    def build(self, tickets: list[CheckTicket]) -> None:
        """Work that conflicts only with that of another ticket is left out, and waits for a later trial."""
        with self._busy:
            self.folder = making.make(self.copy, starts.last_begun(self.copy.state))
            making.complete(self.copy)
            self._start = self.copy.start()
            # Two may ask to merge one copy. The other's trial comes later, and finds the work decided on.
            for ticket in {ticket.copy: ticket for ticket in tickets}.values():
                try:
                    self._enter(ticket)
                except (WorkspaceError, OSError) as error:
                    self.refusals[ticket] = f"The work could not be merged: {error}"

    def _enter(self, ticket: CheckTicket) -> None:
        copy = self.copy.named(ticket.copy)
        with copy.lock():
            if not copy.exists() or copy.is_at_work() == ticket.is_kept:
                self.refusals[ticket] = "The work has been decided on, or taken up again."
                return
            latest_step = copy.record()["latest"]
            work = copy_work.find(copy, self._scratch_folders.enter_context(copy.scratch()))
            if marked := conflicts.unresolved(work):
                self.refusals[ticket] = f"Conflicts are still unresolved in: {listed(marked)}."
                return
            merged = three_way.merge(work, self.folder, self._files)
        if not merged.conflicts:
            making.write(self.folder, merged)
            self.entrants.append(Entrant(ticket, work, merged, latest_step))
        elif not self.entrants:
            self.refusals[ticket] = f"The work conflicts with the workspace in: {listed(merged.conflicts)}."

    def _files(self) -> set[str]:
        files = self._start.source_files()
        for entrant in self.entrants:
            for path, (_, after) in entrant.merged.files.items():
                (files.add if after else files.discard)(path)
        return files

    def land(self, is_waiting: Callable[[CheckTicket], bool]) -> bool:
        """Merge all the work at once. False, and nothing is merged, if that is no longer what was checked."""
        if not (entrants := [entrant for entrant in self.entrants if entrant.work]):
            return True
        with self._busy, ExitStack() as locks:
            for name in sorted(entrant.ticket.copy for entrant in entrants):
                locks.enter_context(self.copy.named(name).lock())
            if not all(
                is_waiting(each.ticket) and each.work.copy.record()["latest"] == each.latest_step
                for each in entrants
            ):
                return False
            for entrant in entrants:
                if entrant.work.copy.open_marker.exists():
                    leftovers.set_aside(entrant.work)
                entrant.work.copy.update_record(landing=entrant.ticket.merge_key)
            landings = [Landing(each.ticket.author, each.ticket.merge_key, each.merged) for each in entrants]
            with locked(starts.lock_of(self.copy.state)):
                if self._workspace_has_changed(entrants[0].work):
                    return False
                self.copy.with_store(lambda store: landing.land(store, self.copy.workspace, landings))
            for entrant in entrants:
                closing.conclude(entrant.work.copy, entrant.ticket.merge_key, report_of("MERGED"))
        return True

    def _workspace_has_changed(self, any_work: CopyWork) -> bool:
        workspace, start = self.copy.workspace, self._start
        listing = closing.list_workspace(any_work)
        if (files := listing.source_files()) != start.source_files():
            return True
        touched = (path for path in files if listing.stamps[path] != start.stamps[path])
        return not all(
            are_same(version_at(workspace, path), version_at(start.files, path)) for path in touched
        )

    def close(self) -> None:
        with self._busy, self._scratch_folders:
            making.remove(self.copy)
            remove_tmp_of(self.copy.state, self.copy.name)
            self.copy.with_store(lambda store: edit_log.drop_copy(store, self.copy.name))
