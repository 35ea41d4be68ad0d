"""Keeping each task's `merge` true, and telling the parent of it. Needs the locks of parent and child."""

from sessions_app.actions.messages import receive
from sessions_app.common.strings import Json
from sessions_app.models import Phase, Session
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.merges import AWAITING_DECISION, CopyReport, Merge, Occasion, merge_of
from subagents_app.models import Delivery, SubagentExecution

from .executions import Executions

FRAME = "subagent_merge"
LISTED_CONFLICTS = 20


def describe(merge: Merge) -> str:
    """Say what became of a task's work, to its parent's model."""
    kept = f"on the git branch {merge['branch']}" if merge["branch"] else "in its private copy"
    conflicts = ", ".join(merge["conflicts"][:LISTED_CONFLICTS])
    more = len(merge["conflicts"]) - LISTED_CONFLICTS
    conflicts += f" and {more} more" if more > 0 else ""
    return {
        "PENDING": "Nothing was merged. Any changes that it made are being put on a git branch.",
        "MERGED": "Its changes were merged into your workspace.",
        "UNCHANGED": "It left no changes to merge.",
        "HELD": f"Its work is held {kept}, and is not in your workspace. merge_subagent takes it.",
        "CONFLICT": (
            f"Its changes were NOT merged, as these files conflict: {conflicts}. Its work is {kept}. "
            "Send it a follow-up, and it goes on from its work with the conflicts in hand."
        ),
        "DROPPED": "Its work was dropped, and is not in your workspace.",
        "SHELVED": f"Nothing was merged. Its work is kept {kept}. merge_subagent takes it.",
    }[merge["state"]]


def note_on(merge: Merge, notes: list[str]) -> str:
    return " ".join([f"Merge state: {merge['state']}.", describe(merge), *notes])


def task_ended(child: Session, execution: SubagentExecution) -> None:
    """Say what is known of the work of a task that stopped early. `work_reported` has the last word."""
    if execution.merge and execution.merge["state"] == "PENDING" and child.phase != Phase.COMPLETED:
        if not may_have_worked(execution):
            execution.merge = merge_of("UNCHANGED")
        execution.note = note_on(execution.merge, [])


def may_have_worked(execution: SubagentExecution) -> bool:
    return bool(execution.total_tool_calls) or execution.invocation_type == "FOLLOWUP"


def work_reported(tx: Tx, child: Session, report: CopyReport, occasion: Occasion) -> None:
    parent, merge = tx.root(child), report["merge"]
    tasks = tx.part(Executions).of_child(parent, child.pk)
    if occasion != "answer" and child.is_active:  # it has been given a follow-up since
        tasks.pop()
    task, before, notes = tasks[-1], tasks[-1].merge or merge_of("PENDING"), report["notes"]
    was_steered_late = (before["state"], merge["state"]) == ("MERGED", "UNCHANGED")
    if was_steered_late or merge["state"] == "PENDING":
        merge = before
    task.merge, task.note = merge, note_on(merge, notes)
    if merge["state"] not in AWAITING_DECISION:  # the branch is gone, but an earlier conflict still happened
        for earlier in tasks[:-1]:
            earlier.merge = earlier.merge and earlier.merge | {"branch": None}
    if merge != before and occasion == "user":
        _tell_parent(tx, child, task, "The user decided on the work of {}.")
    elif merge != before and occasion == "shelving" and task.delivery_status == Delivery.DELIVERED:
        _tell_parent(tx, child, task, "The work of {} has been put aside.")
    frame = {"taskId": task.pk, "childSessionId": child.pk, "merge": merge, "notes": notes}
    tx.emit(parent, FRAME, frame)
    tx.emit(child, FRAME, frame | {"hunks": report["hunks"]})


def latest_details(child: Session) -> Json:
    """The data of the child's latest frame on its work, which has the notes and the conflicting hunks."""
    frame = child.events.filter(type=FRAME).order_by("seq").last()
    return frame.data if frame else {}


def _tell_parent(tx: Tx, child: Session, task: SubagentExecution, news: str) -> None:
    """Leave the parent's model word of a change that it did not ask for. `news` has a place for the task."""
    if not task.unread and not task.workflow_id:  # or else the result that it has yet to read says so
        notice = f"[Retinue] {news.format(task.label)} {task.note}"
        receive(tx, tx.root(child), notice, shown=False)
