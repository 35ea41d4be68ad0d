"""Merging or dropping a child's unmerged work, for a person, a parent or a workflow."""

import secrets
import time
from typing import NamedTuple

from sessions_app.actions import changes, copy_reports, ending
from sessions_app.actions.briefings import stored_briefing
from sessions_app.actions.scheduling import request_worker
from sessions_app.common.errors import Conflict
from sessions_app.models import Permission, Session
from sessions_app.store.tx import Tx, changing
from sessions_app.workspace.types.merges import CopyReport, Decision, Merge, is_settled, merge_of
from subagents_app.models import SubagentExecution

from . import merges
from .executions import Executions

SHELVING_SECONDS = 10
CHECK_SECONDS = 50  # that a request waits for a check. Proxies often give up after a minute.
POLL_SECONDS = 0.05
STILL_CHECKING = "Its check is still running. The work is merged if that passes."
NOT_CHECKED = "It was merged without its check."


class Decided(NamedTuple):
    merge: Merge
    notes: list[str]


def require_unmerged_work(tx: Tx, child: Session) -> None:
    """Raise Conflict if there is nothing to decide."""
    if not child.copy:
        raise Conflict("It did not work in a private copy, so its changes are in the workspace already.")
    if child.is_active:
        raise Conflict("It is still at work. Let it finish, or stop it.")
    merge = latest_task(tx, child).merge
    if merge and is_settled(merge):
        raise Conflict(f"It has no unmerged work. {merges.describe(merge)}")


def latest_task(tx: Tx, child: Session) -> SubagentExecution:
    return tx.part(Executions).of_child(tx.root(child), child.pk)[-1]


def notes_on_skipping(report: CopyReport, *, has_check: bool) -> list[str]:
    """What to add to the report of a decision for which no check was run."""
    return [NOT_CHECKED] * (has_check and report["merge"]["state"] == "MERGED")


def decide(child: Session, decision: Decision, *, check: bool | None = None) -> Decided:
    """Carry out a person's decision. Raises Conflict if the work still cannot be merged.

    With `check` false, a merge runs no check. With true, the person has approved the check's command.
    A state that still awaits a decision says that the check has not ended yet.
    """
    has_check = "check" in child.answer_rules
    if has_check and decision == "merge" and check is not False:
        merge, notes = _merge_after_check(child, is_approved=bool(check))
    else:
        report = _ask_workspace(child, decision, has_check=has_check)
        merge, notes = report["merge"], report["notes"]
        _require_no_conflict(merge)
    if (merge["state"] == "DROPPED") != (decision == "drop"):  # someone else has just decided otherwise
        raise Conflict(f"It has no unmerged work. {merges.describe(merge)}")
    return Decided(merge, notes)


def _ask_workspace(child: Session, decision: Decision, *, has_check: bool) -> CopyReport:
    deadline = time.monotonic() + SHELVING_SECONDS
    while True:
        with changing(child) as (tx, child):
            require_unmerged_work(tx, child)
            ending.stop_merge_check(tx, child)
            work = copy_reports.kept_work(tx, child)
            if not child.loose_ends:
                break
        if time.monotonic() > deadline:
            raise Conflict("Its work is still being put aside. Try again in a moment.")
        time.sleep(POLL_SECONDS)
    arguments = {**work, "key": secrets.token_hex(12), "decision": decision}
    report: CopyReport = changes.ask_workspace(child, "decide_on_work", arguments)
    report["notes"] += notes_on_skipping(report, has_check=has_check)
    with changing(child) as (tx, child):
        copy_reports.save_report(tx, child, report, "user")
    return report


def _merge_after_check(child: Session, *, is_approved: bool) -> tuple[Merge, list[str]]:
    """Have a worker check and merge the work, and wait for that. A repeat waits for the same check."""
    with changing(child) as (tx, child):
        require_unmerged_work(tx, child)
        task_id = latest_task(tx, child).pk  # a follow-up may become the latest during the check
        if not copy_reports.owes(child, "merge"):
            _owe_merge(tx, child, is_approved=is_approved)
    deadline = time.monotonic() + CHECK_SECONDS
    while copy_reports.owes(child, "merge") and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        child.loose_ends = (
            Session.objects.filter(pk=child.pk).values_list("loose_ends", flat=True).first() or []
        )
    with changing(child) as (tx, child):
        [task] = tx.part(Executions).named(tx.root(child), [task_id])
        merge = task.merge or merge_of("PENDING")
        notes = merges.latest_details(child).get("notes", [])
    if is_settled(merge):
        return merge, notes
    if copy_reports.owes(child, "merge"):
        return merge, [STILL_CHECKING]
    _require_no_conflict(merge)
    raise Conflict(f"Nothing was merged. {' '.join(notes)}")


def _owe_merge(tx: Tx, child: Session, *, is_approved: bool) -> None:
    level = tx.root(child).permission_level
    has_sandbox = stored_briefing(child.briefing).facts["survey"]["has_sandbox"]
    unsandboxed = level != Permission.FULL and not has_sandbox
    if (unsandboxed or level == Permission.ASK) and not is_approved:
        command = child.answer_rules["check"]
        raise Conflict(
            f"Its check, `{command}`, needs approval. "
            "Merge with check=true to approve it, or check=false to skip it."
        )
    child.loose_ends.append({"operation": "merge", "key": secrets.token_hex(12), "unsandboxed": unsandboxed})
    request_worker(tx, child)


def _require_no_conflict(merge: Merge) -> None:
    if merge["state"] == "CONFLICT":
        listed = ", ".join(merge["conflicts"][: merges.LISTED_CONFLICTS])
        raise Conflict(f"Nothing was merged, as these files conflict with the workspace: {listed}.")
