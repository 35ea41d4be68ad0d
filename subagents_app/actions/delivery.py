"""From a child's end to its parent's model, exactly once. Needs the parent's lock, then the child's."""

import logging

from sessions_app.actions import copy_reports, ending
from sessions_app.actions.messages import new_message, receive
from sessions_app.actions.scheduling import request_worker, wake
from sessions_app.common.strings import Json
from sessions_app.models import Phase, Role, Session
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.merges import CopyReport, Occasion
from subagents_app.models import Awaited, Delivery, SubagentExecution

from . import merges
from .executions import Executions

SUMMARY_LENGTH = 600
LISTED_IN_NOTICE = 50


def run_ended(tx: Tx, child: Session, answer: str) -> None:
    """End a child's task. If it was stopped with work in a private copy, that waits for the work's branch."""
    execution = tx.part(Executions).running(child)
    is_heard = execution.delivery_status != Delivery.SUPPRESSED
    if not (is_heard and copy_reports.owes(child, "shelve") and merges.may_have_worked(execution)):
        child_ended(tx, child, answer)


def end_stopped_task(tx: Tx, child: Session) -> None:
    """End the task that `run_ended` has left open, if there is one."""
    if not child.is_active and tx.part(Executions).of_child(tx.root(child), child.pk)[-1].is_running:
        child_ended(tx, child, "")


def work_reported(tx: Tx, child: Session, report: CopyReport, occasion: Occasion) -> None:
    merges.work_reported(tx, child, report, occasion)
    if occasion == "shelving" and not copy_reports.owes(child, "shelve"):
        end_stopped_task(tx, child)


def child_ended(tx: Tx, child: Session, answer: str) -> SubagentExecution:
    """End a child's task, and hand its result to its parent or its workflow.

    The end, the card, DELIVERED and the wake-up are all in the caller's transaction.
    """
    parent, execution = tx.root(child), tx.part(Executions).running(child)
    recipient = tx.session(execution.workflow_id) if execution.workflow_id else parent
    execution.status, execution.ended_at, execution.last_seq = child.phase, tx.now, child.seq
    execution.current_tool = ""
    merges.task_ended(child, execution)
    line = f"Task {execution.pk} (session {child.pk}, parent {parent.pk}) ended: {child.phase}"
    tx.outbox.log.append((logging.WARNING if child.phase == Phase.FAILED else logging.DEBUG, line))
    awaited = execution.awaited
    set_awaited(recipient, execution, "")
    recipient.running_children -= 1
    if execution.delivery_status == Delivery.SUPPRESSED:
        return execution
    execution.result = answer if child.phase == Phase.COMPLETED else _cause(child, execution)
    execution.delivery_status, execution.unread = Delivery.DELIVERED, True
    recipient.unread_results += 1
    if execution.background:
        _show_card(tx, parent, execution)
    if not recipient.running_children or (awaited and _ends_wait(recipient, execution, awaited)):
        if recipient.waiting_for_subagents:
            wake(tx, recipient)
        elif recipient.worker:
            request_worker(tx, recipient)
    return execution


def set_awaited(parent: Session, execution: SubagentExecution, awaited: str) -> None:
    parent.awaited_children += bool(awaited) - bool(execution.awaited)
    execution.awaited = awaited


def mark_read(parent: Session, execution: SubagentExecution) -> None:
    execution.unread = False
    parent.unread_results -= 1


def suppress(tx: Tx, executions: list[SubagentExecution]) -> None:
    """Cancel running children on their parent's behalf, which then hears nothing from them."""
    tx.lock(execution.child_id for execution in executions)
    for execution in executions:
        execution.delivery_status = Delivery.SUPPRESSED
        ending.cancel(tx, child := tx.session(execution.child_id))
        if execution.is_running:
            end_stopped_task(tx, child)


def parent_stopped(tx: Tx, parent: Session) -> None:
    """Cancel a stopped parent's children, and leave its model word of that. A workflow cancels its own."""
    running = tx.part(Executions).of(parent, "ended_at IS NULL AND workflow_id IS NULL")
    suppress(tx, running)
    listed = ", ".join(
        f"{each.label} (child_session_id {each.child_id})" for each in running[:LISTED_IN_NOTICE]
    )
    more = f" and {len(running) - LISTED_IN_NOTICE} more" if len(running) > LISTED_IN_NOTICE else ""
    notice = f"[Retinue] This session was stopped, which cancelled these subagents: {listed}{more}. "
    receive(tx, parent, notice + "They will not report. subagent_followup can start one again.", shown=False)


def _ends_wait(parent: Session, execution: SubagentExecution, awaited: str) -> bool:
    if awaited == Awaited.ANY or not parent.awaited_children:
        return True
    # Delegates of the same round are counted as awaited too, so only the wait itself can tell.
    return execution.background and any("task_id" in call for call in parent.open_calls.values())


def _cause(child: Session, execution: SubagentExecution) -> str:
    cause = (
        f"It failed: {child.error}"
        if child.phase == Phase.FAILED
        else child.error or "It was cancelled by the user."
    )
    return f"{cause}\n\nIts last output:\n{execution.latest_output}" if execution.latest_output else cause


def _show_card(tx: Tx, parent: Session, execution: SubagentExecution) -> None:
    summary = execution.result[:SUMMARY_LENGTH] + "..." * (len(execution.result) > SUMMARY_LENGTH)
    completion: Json = {
        "child_session_id": execution.child_id,
        "execution_id": execution.pk,
        "status": execution.status,
        "summary": summary,
        "title": execution.title,
    }
    outcome = execution.status.lower()
    if execution.merge:
        completion["merge"] = execution.merge
        outcome += f" (merge: {execution.merge['state']})"
    content = f"{execution.title} {outcome}: {summary}"
    card = new_message(tx, parent, Role.ASSISTANT, content, private={"status": execution.status})
    card.metadata = {"backgroundSubagentCompletion": completion}
    tx.show(parent, card)
