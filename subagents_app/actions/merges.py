"""Keeping each task's `merge` true, and telling the parent of it. Needs the locks of parent and child."""

from sessions_app.actions.messages import receive
from sessions_app.models import FileChange, Phase, Session
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.merges import AWAITING_DECISION, CopyReport, Merge, merge_of
from subagents_app.models import SubagentExecution

from .executions import Executions

FRAME = "subagent_merge"
LISTED_CONFLICTS = 20
NOT_CHECKED_AGAIN = "Its check passed before it was held, and was not run again for this merge."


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


def task_ended(tx: Tx, child: Session, execution: SubagentExecution) -> None:
    """Say what happens to the work of a task that stopped early. `work_reported` later has the last word."""
    if not child.copy or child.phase == Phase.COMPLETED:
        return
    tx.flush(FileChange)
    if FileChange.objects.filter(session_id=child.pk, unmerged=True).exists():
        execution.merge = merge_of("SHELVED", f"retinue/{child.copy}")
    elif not execution.total_tool_calls and execution.invocation_type != "FOLLOWUP":
        execution.merge = merge_of("UNCHANGED")
    execution.note = note_on(execution.merge or merge_of("PENDING"), [])


def work_reported(tx: Tx, child: Session, report: CopyReport, task_has_ended: bool) -> None:
    parent, merge = tx.root(child), report["merge"]
    tasks = [
        task
        for task in tx.part(Executions).of_child(parent, child.pk)
        if not (task_has_ended and task.is_running)
    ]
    task, before = tasks[-1], tasks[-1].merge or merge_of("PENDING")
    if merge["state"] == "UNCHANGED" and before["state"] == "MERGED":  # it was steered just as it finished
        merge = before
    notes = report["notes"]
    if (before["state"], merge["state"]) == ("HELD", "MERGED") and child.answer_rules.get("check"):
        notes = [*notes, NOT_CHECKED_AGAIN]
    task.merge, task.note = merge, note_on(merge, notes)
    if merge["state"] not in AWAITING_DECISION:  # the branch is gone, but an earlier conflict still happened
        for earlier in tasks[:-1]:
            earlier.merge = earlier.merge and earlier.merge | {"branch": None}
    if merge["state"] == "SHELVED" and merge != before:  # `task_ended` could not foresee it
        tell_parent(tx, child, task, "The work of {} has been put aside.")
    frame = {"taskId": task.pk, "childSessionId": child.pk, "merge": merge, "notes": notes}
    tx.emit(parent, FRAME, frame)
    tx.emit(child, FRAME, frame | {"hunks": report["hunks"]})


def tell_parent(tx: Tx, child: Session, task: SubagentExecution, news: str) -> None:
    """Leave the parent's model word of a change that it did not ask for. `news` has a place for the task."""
    if not task.unread and not task.workflow_id:  # or else the result that it has yet to read says so
        notice = f"[Retinue] {news.format(task.label)} {task.note}"
        receive(tx, tx.root(child), notice, shown=False)
