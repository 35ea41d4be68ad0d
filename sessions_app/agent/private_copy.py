"""A run's steps for a session that works in a private copy: opening it, merging it, and shelving it."""

from sessions_app.actions import copy_reports
from sessions_app.actions.call_progress import finish_loose_end
from sessions_app.models import Session
from sessions_app.models.formats import OwedShelving
from sessions_app.store.tx import Tx
from sessions_app.workspace.operations import private_copies
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.merges import CopyReport, report_of

from .journal import Journal
from .workspace_client import WorkspaceClient


class PrivateCopy:
    def __init__(self, session: Session, journal: Journal, workspace: WorkspaceClient) -> None:
        self._session, self._journal, self._workspace = session, journal, workspace

    async def prepare(self) -> None:
        """Get the copy ready, if a new task or a failed check has asked for that."""
        step = self._session.answer_rules.get("copy_step")
        if step in ("open", "refresh"):
            await self.open(self._session.rounds, refresh=step == "refresh")

    async def open(self, round_number: int, *, refresh: bool = False) -> None:
        session = self._session
        key = f"{session.uid}-{round_number}-{session.task_number}-open"
        notice = await self._workspace.perform(
            key, private_copies.isolate, copy=session.copy, key=key, refresh=refresh
        )
        await self._journal.write(copy_reports.save_opening, notice)

    def merge_key(self, round_number: int) -> str:
        return f"{self._session.uid}-{round_number}-merge"

    async def merge(self, round_number: int) -> None:
        """Merge or hold the copy's work, now that its agent has answered."""
        session, key = self._session, self.merge_key(round_number)
        family, checkpoint = await self._journal.write_and_confirm_claim(_begin_merge)
        report = await self._workspace.perform(
            f"{key}-report",
            private_copies.merge,
            key=key,
            author=session.uid,
            copy=session.copy,
            hold=session.answer_rules.get("hold", False),
            family=family,
            checkpoint=checkpoint,
        )
        if await self._journal.write(copy_reports.save_merge, report):
            await self.open(round_number)

    async def shelve(self, owed: OwedShelving) -> None:
        """Keep the work of a session that failed or was cancelled, and put it on a branch."""
        session, key = self._session, owed["key"]
        try:
            report = await self._workspace.perform(
                f"{key}-report", private_copies.shelve, author=session.uid, copy=session.copy, key=key
            )
        except WorkspaceError as error:
            notes = [f"Its copy is kept, but could not be read: {error}"]
            report = report_of("SHELVED", notes=notes)
        await self._journal.write(_finish_shelving, owed, report)


def _begin_merge(tx: Tx, session: Session) -> tuple[str, int]:
    copy_reports.plan_step(tx, session, "merge")
    return tx.root(session).uid, tx.root(session).checkpoint


def _finish_shelving(tx: Tx, session: Session, owed: OwedShelving, report: CopyReport) -> None:
    finish_loose_end(tx, session, owed, [])
    copy_reports.save_report(tx, session, report, task_has_ended=True)
