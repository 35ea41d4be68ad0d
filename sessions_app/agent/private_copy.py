"""A run's steps for a session that works in a private copy: opening it, merging it, and shelving it."""

from sessions_app.actions import commands, copy_reports
from sessions_app.actions.call_progress import finish_loose_end
from sessions_app.models import Session
from sessions_app.models.formats import OwedMerge, OwedShelving
from sessions_app.store.tx import Tx
from sessions_app.workspace.operations import private_copies
from sessions_app.workspace.operations.checked_merges import CheckOrder, merge_if_check_passes
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.merges import AWAITING_DECISION, CopyReport, KeptWork, report_of

from .change_batches import save_ahead
from .consent import hosts_allowed_now
from .journal import Journal
from .workspace_client import ACCESS, WorkspaceClient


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
        if await self._journal.write(copy_reports.save_merge, await self._saved_ahead(report)):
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
        await self._journal.write(_finish, owed, await self._saved_ahead(report))

    async def merge_kept_work(self, owed: OwedMerge) -> None:
        """Carry out a person's request to merge the work of a session that has ended, and has a check."""
        key, perform = owed["key"], self._workspace.perform
        work, check = await self._journal.write_and_confirm_claim(_order_for, owed)
        try:
            if owed.get("stopped"):
                report = await perform(
                    f"{key}-stopped", private_copies.decide_on_work, key=key, decision="keep", **work
                )
            else:
                report = (await perform(key, merge_if_check_passes, key=key, work=work, check=check))[
                    "report"
                ]
        except WorkspaceError as error:
            report = report_of("PENDING", notes=[str(error)])
        await self._journal.write(_finish, owed, await self._saved_ahead(report))

    async def _saved_ahead(self, report: CopyReport) -> CopyReport:
        unmerged = report["merge"]["state"] in AWAITING_DECISION
        return report | {"changes": await save_ahead(self._journal, report["changes"], unmerged=unmerged)}


def check_order(tx: Tx, child: Session, *, unsandboxed: bool) -> CheckOrder:
    """The check of a child that has ended, with the rights that its main session has now."""
    root = tx.root(child)
    return CheckOrder(
        command=child.answer_rules["check"],
        access=ACCESS[root.permission_level],
        unsandboxed=unsandboxed,
        caller=commands.caller_of(root),
        hosts=hosts_allowed_now(root),
    )


def _order_for(tx: Tx, child: Session, owed: OwedMerge) -> tuple[KeptWork, CheckOrder]:
    return copy_reports.kept_work(tx, child), check_order(tx, child, unsandboxed=owed["unsandboxed"])


def _begin_merge(tx: Tx, session: Session) -> tuple[str, int]:
    copy_reports.plan_step(tx, session, "merge")
    return tx.root(session).uid, tx.root(session).checkpoint


def _finish(tx: Tx, session: Session, owed: OwedShelving | OwedMerge, report: CopyReport) -> None:
    finish_loose_end(tx, session, owed, [])
    copy_reports.save_report(tx, session, report, "user" if owed["operation"] == "merge" else "shelving")
