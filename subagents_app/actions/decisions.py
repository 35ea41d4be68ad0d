"""Merging or dropping a child's unmerged work, for a person, a parent or a workflow."""

import secrets
import time

from sessions_app.actions import changes, copy_reports
from sessions_app.common.errors import Conflict
from sessions_app.common.strings import Json
from sessions_app.models import Session
from sessions_app.store.tx import Tx, changing
from sessions_app.workspace.types.merges import AWAITING_DECISION, CopyReport, Decision
from subagents_app.models import SubagentExecution

from . import merges
from .executions import Executions

SHELVING_SECONDS = 10


def request_for(tx: Tx, child: Session, decision: Decision, key: str) -> Json:
    """The arguments of the workspace's `decide_on_work`. Raises Conflict if there is nothing to decide."""
    if not child.copy:
        raise Conflict("It did not work in a private copy, so its changes are in the workspace already.")
    if child.is_active:
        raise Conflict("It is still at work. Let it finish, or stop it.")
    merge = latest_task(tx, child).merge
    if merge and merge["state"] not in (*AWAITING_DECISION, "PENDING"):
        raise Conflict(f"It has no unmerged work. {merges.describe(merge)}")
    root = tx.root(child)
    whose = {"author": child.uid, "copy": child.copy, "family": root.uid, "checkpoint": root.checkpoint}
    return whose | {"key": key, "decision": decision}


def latest_task(tx: Tx, child: Session) -> SubagentExecution:
    return tx.part(Executions).of_child(tx.root(child), child.pk)[-1]


def decide(child: Session, decision: Decision) -> Json:
    """Carry out a person's decision. Raises Conflict if the work still cannot be merged."""
    deadline = time.monotonic() + SHELVING_SECONDS
    while True:
        with changing(child) as (tx, child):
            arguments = request_for(tx, child, decision, secrets.token_hex(12))
            if not child.loose_ends:
                break
        if time.monotonic() > deadline:
            raise Conflict("Its work is still being put aside. Try again in a moment.")
        time.sleep(0.05)
    report: CopyReport = changes.ask_workspace(child, "decide_on_work", arguments)
    merge = report["merge"]
    with changing(child) as (tx, child):
        before = (task := latest_task(tx, child)).merge
        copy_reports.save_report(tx, child, report, task_has_ended=True)
        if task.merge != before:
            merges.tell_parent(tx, child, task, "The user decided on the work of {}.")
    if merge["state"] == "CONFLICT":
        listed = ", ".join(merge["conflicts"][: merges.LISTED_CONFLICTS])
        raise Conflict(f"Nothing was merged, as these files conflict with the workspace: {listed}.")
    if (merge["state"] == "DROPPED") != (decision == "drop"):  # someone else has just decided otherwise
        raise Conflict(f"It has no unmerged work. {merges.describe(merge)}")
    return {**merge, "notes": report["notes"]}
