"""Saving what a workspace reports of a private copy. All need the locks of the session and its root."""

from typing import Literal

from sessions_app.common.strings import storable_json
from sessions_app.models import Session
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.merges import AWAITING_DECISION, CopyReport, KeptWork, Occasion

from . import hooks
from .file_changes import forget_unmerged, record_changes
from .messages import receive

CopyStep = Literal["open", "refresh", "merge"]


def plan_step(tx: Tx, session: Session, step: CopyStep) -> None:
    """Note what must be done to the copy next, so that a run which starts after a crash or a wait does it."""
    session.answer_rules["copy_step"] = step


def save_opening(tx: Tx, session: Session, notice: str) -> None:
    session.answer_rules.pop("copy_step", None)
    if notice:
        receive(tx, session, f"[Retinue] {notice}", shown=False)


def save_merge(tx: Tx, session: Session, report: CopyReport) -> bool:
    """Save the report on a running task's work. Says whether its agent has a message to go on with."""
    session.answer_rules.pop("copy_step", None)
    save_report(tx, session, report, "answer")
    if session.unread_messages:
        plan_step(tx, session, "open")
    return bool(session.unread_messages)


def save_report(tx: Tx, session: Session, report: CopyReport, occasion: Occasion) -> None:
    """Replace the changes that were listed while it worked with those in the report, and save its state.

    A report that says PENDING has no news of the work, and leaves both as they are.
    """
    if (state := report["merge"]["state"]) != "PENDING":
        forget_unmerged(tx, session, report["changes"])
        record_changes(tx, session, report["changes"], state in AWAITING_DECISION)
    hooks.plugin.work_reported(tx, session, storable_json(report | {"changes": []}), occasion)


def stop_waiting_for_shelving(tx: Tx, session: Session) -> None:
    """Let a stopped session's task end now, as its work cannot be put aside for the time being."""
    if session.copy and not session.is_active:
        hooks.plugin.end_stopped_task(tx, session)


def owes(session: Session, operation: str) -> bool:
    return any(owed["operation"] == operation for owed in session.loose_ends)


def kept_work(tx: Tx, session: Session) -> KeptWork:
    root = tx.root(session)
    return KeptWork(author=session.uid, copy=session.copy, family=root.uid, checkpoint=root.checkpoint)
