"""The seven subagent tools. Each acts under its session's lock, in the transaction that saves its result."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from sessions_app.agent.tools import Answer, Call, NotYet, StateTool
from sessions_app.common.errors import ToolError
from sessions_app.models import Session
from sessions_app.store.tx import Tx

from . import arguments, reports
from .actions.delivery import set_awaited, suppress
from .actions.executions import Executions
from .actions.starting import Casting, Order, follow_up, start_children
from .child_setup import Wish, cast, wish_of
from .models import SubagentExecution

LONGEST_TIMEOUT = timedelta(days=365)
Castings = dict[Wish, Casting | ToolError]
Started = dict[str, SubagentExecution | ToolError]


def spawn(tx: Tx, parent: Session, calls: list[Call], castings: Castings) -> list[Answer]:
    started = _start(tx, parent, calls, castings, background=True)
    return [each if isinstance(each, ToolError) else reports.handle(each) for each in started.values()]


def delegate(tx: Tx, parent: Session, calls: list[Call], castings: Castings) -> list[Answer]:
    new = [call for call in calls if "task_id" not in parent.open_calls[call.id]]
    return _await_each(tx, parent, calls, _start(tx, parent, new, castings, background=False))


def delegate_followup(tx: Tx, parent: Session, calls: list[Call], _: None) -> list[Answer]:
    started: Started = {}
    for call_id, asked in calls:
        if "task_id" not in parent.open_calls[call_id]:
            try:
                started[call_id] = follow_up(tx, parent, call_id, asked.child_session_id, asked.task, False)
            except ToolError as error:
                started[call_id] = error
    return _await_each(tx, parent, calls, started)


def subagent_followup(tx: Tx, parent: Session, call: Call) -> Answer:
    return reports.handle(
        follow_up(tx, parent, call.id, call.arguments.child_session_id, call.arguments.task, True)
    )


def check(tx: Tx, parent: Session, call: Call) -> Answer:
    task_id, offset = call.arguments.task_id, call.arguments.offset
    if task_id is None:
        every = tx.part(Executions).of(parent, "background", ("latest_output",))
        share = min(reports.LATEST_OUTPUT, reports.WHOLE_RESULT // max(1, len(every)))
        return {"background_subagents": [reports.progress(execution, share) for execution in every]}
    [execution] = tx.part(Executions).named(parent, [task_id], ("latest_output", "result"))
    answer = reports.progress(execution, reports.LATEST_OUTPUT)
    if offset is not None and not execution.is_running:
        answer |= {"next_offset": None} | reports.result_part(execution, offset)
    return answer


def cancel(tx: Tx, parent: Session, call: Call) -> Answer:
    [execution] = tx.part(Executions).named(parent, [call.arguments.task_id])
    if not execution.is_running:
        return {"cancelled": False, "task_id": execution.pk, "status": execution.status}
    suppress(tx, [execution])
    return {"cancelled": True, "task_id": execution.pk}


def wait(tx: Tx, parent: Session, call: Call) -> Answer:
    asked, executions = call.arguments, tx.part(Executions)
    if asked.task_ids:
        watched = executions.named(parent, asked.task_ids, ("result",))
    else:
        watched = executions.of(parent, "background AND (ended_at IS NULL OR unread)", ("result",))
    running = [execution for execution in watched if execution.is_running and execution.background]
    deadline = _deadline(tx, parent.open_calls[call.id], asked.timeout_seconds)
    waits = (
        bool(running)
        and not (asked.mode == "any" and any(execution.unread for execution in watched))
        and not parent.unread_messages
        and not (deadline and deadline <= tx.now)
    )
    for execution in running:
        set_awaited(parent, execution, asked.mode if waits else "")
    return NotYet() if waits else {"background_subagents": reports.read_results(tx, parent, watched)}


def _deadline(tx: Tx, progress: dict[str, Any], seconds: float | None) -> datetime | None:
    if seconds is None:
        return None
    timeout = timedelta(seconds=min(seconds, LONGEST_TIMEOUT.total_seconds()))
    return datetime.fromisoformat(progress.setdefault("deadline", (tx.now + timeout).isoformat()))


def _start(tx: Tx, parent: Session, calls: list[Call], castings: Castings, background: bool) -> Started:
    outcomes: dict[str, Any] = {call.id: castings[wish_of(call)] for call in calls}
    orders = [
        Order(call.id, call.arguments.task, getattr(call.arguments, "title", ""), outcomes[call.id])
        for call in calls
        if isinstance(outcomes[call.id], Casting)
    ]
    return outcomes | {each.tool_call_id: each for each in start_children(tx, parent, orders, background)}


def _await_each(tx: Tx, parent: Session, calls: list[Call], started: Started) -> list[Answer]:
    """A call remembers its task, so that making it again never starts a second child."""
    answers: dict[str, Answer] = {}
    for call_id, outcome in started.items():
        if isinstance(outcome, ToolError):
            answers[call_id] = outcome
        else:
            parent.open_calls[call_id]["task_id"] = outcome.pk
    task_ids = [parent.open_calls[call.id]["task_id"] for call in calls if call.id not in answers]
    ended = [each for each in tx.part(Executions).named(parent, task_ids, ("result",)) if not each.is_running]
    for execution, report in zip(ended, reports.read_results(tx, parent, ended), strict=True):
        answers[execution.tool_call_id] = report
    return [answers.get(call.id, NotYet()) for call in calls]


def one_by_one(act: Callable[[Tx, Session, Call], Answer]) -> Callable[..., list[Answer]]:
    def act_on_each(tx: Tx, parent: Session, calls: list[Call], _: None) -> list[Answer]:
        answers: list[Answer] = []
        for call in calls:
            try:
                held_up = answers and isinstance(answers[-1], NotYet)
                answers.append(NotYet() if held_up else act(tx, parent, call))
            except ToolError as error:
                answers.append(error)
        return answers

    return act_on_each


TOOLS = {
    "spawn_subagent": StateTool(arguments.Spawn, spawn, cast),
    "check_subagent": StateTool(arguments.Check, one_by_one(check)),
    "cancel_subagent": StateTool(arguments.Cancel, one_by_one(cancel)),
    "wait_subagents": StateTool(arguments.Wait, one_by_one(wait)),
    "subagent_followup": StateTool(arguments.FollowUp, one_by_one(subagent_followup)),
    "delegate": StateTool(arguments.Delegate, delegate, cast, overlaps=True),
    "delegate_followup": StateTool(arguments.DelegateFollowUp, delegate_followup, overlaps=True),
}
