"""Saving a workflow's progress: its script's calls, and their answers. Needs its session's lock."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import F, Min

from sessions_app.actions import ending
from sessions_app.actions.messages import new_message
from sessions_app.actions.scheduling import park
from sessions_app.common.errors import ToolError
from sessions_app.common.strings import Json, to_json
from sessions_app.models import FileChange, Role, Session, Wait
from sessions_app.store.frames import frame_text
from sessions_app.store.rows import table
from sessions_app.store.tx import Tx
from subagents_app.models import Invocation, Status, SubagentExecution, Workflow, WorkflowStep
from subagents_app.workflows.formats import ScriptCall, StepAnswer, TurnResult

from .delivery import mark_read
from .executions import Executions
from .starting import ChildSetup, NewTask, Origin, follow_up, start_children

State = WorkflowStep.State


class Outstanding(NamedTuple):
    asked: list[WorkflowStep]  # that can be acted on now
    answered: list[WorkflowStep]  # that the script has yet to be given
    running: int


def take_stock(tx: Tx, script: Session) -> Outstanding:
    """Take in the results of the agents that have ended, and say what there is to do."""
    script.ready_at = None  # whatever woke it is looked at here
    collect_results(tx, script)
    tx.flush(WorkflowStep)
    steps = _select(script, "state IN ('ASKED', 'ANSWERED')")
    asked = [step for step in steps if step.state == State.ASKED and (step.due_at or tx.now) <= tx.now]
    return Outstanding(
        asked, [step for step in steps if step.state == State.ANSWERED], script.running_children
    )


def collect_results(tx: Tx, script: Session) -> None:
    if not script.unread_results:
        return
    ended = {task.pk: task for task in tx.part(Executions).of_workflow(script, "unread", ("result",))}
    files = _files_by_child(tx, script)
    tx.flush(WorkflowStep)
    for step in tx.track(table(WorkflowStep).select("task_id", ended, without=("arguments",))):
        task = ended[step.task_id]
        mark_read(script, task)
        step.state, step.answer = State.ANSWERED, {"value": _as_value(task, files[task.child_id])}


def wait(tx: Tx, script: Session) -> bool:
    """Park until an agent ends or a sleep is over. False if there is something to do already."""
    asleep = WorkflowStep.objects.filter(workflow_id=script.pk, state=State.ASKED)
    until = asleep.aggregate(first=Min("due_at"))["first"]
    if not (script.running_children or script.unread_results or until):
        ending.fail(tx, script, "The script waits for something that will never end.")
        return True
    return park(tx, script, Wait.SUBAGENTS, until)


def save_turn(
    tx: Tx, script: Session, number: int, given: list[WorkflowStep], did: TurnResult, version: str
) -> None:
    """Save all that follows from one turn of the script, in which it was `given` those steps' answers."""
    for step in given:
        step.state, step.turn = State.DELIVERED, number
    _update(given, "state", "turn")
    if did.log:
        tx.show(script, new_message(tx, script, Role.ASSISTANT, "\n".join(did.log), metadata={"log": True}))
    script.active_at, script.workers_lost = tx.now, 0
    if paused := did.paused:
        first = paused.steps_asked - len(did.requests)
        for step_number, request in enumerate(did.requests, first):
            tx.add(_new_step(script, step_number, request, tx.now))
        Workflow.objects.filter(pk=script.pk).update(
            turns=number, snapshot_version=version, **paused._asdict()
        )
        _announce(tx, script, did.log)
    elif did.result is not None:
        ending.complete(tx, script, did.result)
    else:
        ending.fail(tx, script, did.error or "")


def save_replay(tx: Tx, script: Session, steps: list[WorkflowStep], snapshot: bytes, version: str) -> None:
    """Replace a snapshot of another version of the interpreter. `steps` have their new call ids."""
    _update(steps, "call_id")
    Workflow.objects.filter(pk=script.pk).update(snapshot=snapshot, snapshot_version=version)


def save_answers(
    tx: Tx, script: Session, answers: list[tuple[WorkflowStep, StepAnswer]], reused: bool = False
) -> None:
    for step, answer in answers:
        step.state, step.answer = State.ANSWERED, answer
    _update([step for step, _ in answers], "state", "answer")
    if reused:
        Workflow.objects.filter(pk=script.pk).update(agents_reused=F("agents_reused") + len(answers))


def start_agents(tx: Tx, script: Session, wanted: list[tuple[WorkflowStep, ChildSetup]]) -> None:
    tasks = [
        NewTask(_call_id(step), step.arguments["task"], step.arguments.get("title", ""), setup, _stage(step))
        for step, setup in wanted
    ]
    executions = start_children(tx, Origin(script, Invocation.WORKFLOW, False), tasks)
    _mark_running([step for step, _ in wanted], executions)
    Workflow.objects.filter(pk=script.pk).update(agents_started=F("agents_started") + len(tasks))
    script.active_at, script.workers_lost = tx.now, 0


def start_followups(tx: Tx, script: Session, steps: list[WorkflowStep]) -> None:
    origin = Origin(script, Invocation.WORKFLOW, False)
    for step in steps:
        asked = step.arguments
        try:
            child_id, schema = asked["child_session_id"], asked.get("result_schema", "")
            execution = follow_up(tx, origin, _call_id(step), child_id, asked["task"], schema, _stage(step))
        except ToolError as error:
            save_answers(tx, script, [(step, {"error": str(error)})])
        else:
            _mark_running([step], [execution])


def unused_results(workflow_id: int) -> dict[str, list[StepAnswer]]:
    """The completed results that a workflow may reuse and has not yet, by `reuse_key`."""
    earlier = Workflow.objects.values_list("reuses_id", flat=True).get(pk=workflow_id)
    calls = WorkflowStep.objects.filter(function__in=("agent", "followup"), answer__isnull=False).order_by(
        "number"
    )
    own = calls.filter(workflow_id=workflow_id, task_id=None)
    used = {step.answer["value"]["task_id"] for step in own if step.answer and "value" in step.answer}
    found = defaultdict(list)
    for step in calls.filter(workflow_id=earlier):
        value = (step.answer or {}).get("value")
        if value and value["status"] == Status.COMPLETED and value["task_id"] not in used:
            found[reuse_key(step)].append(StepAnswer(value=value))
    return found


def reuse_key(step: WorkflowStep) -> str:
    """Equal for two calls that ask the same of an agent, whatever they are called."""
    asked = {name: value for name, value in step.arguments.items() if name not in ("title", "stage")}
    return to_json([step.function, asked])


def _select(script: Session, where: str) -> list[WorkflowStep]:
    return table(WorkflowStep).select("workflow_id", [script.pk], f"AND {where} ORDER BY number")


def _update(steps: list[WorkflowStep], *columns: str) -> None:
    if steps:
        table(WorkflowStep).update(steps, columns)


def _new_step(script: Session, number: int, request: ScriptCall, now: datetime) -> WorkflowStep:
    due_at = now + timedelta(seconds=request.arguments["delay"]) if request.function == "sleep" else None
    return WorkflowStep(workflow_id=script.pk, number=number, due_at=due_at, **request._asdict())


def _mark_running(steps: list[WorkflowStep], executions: list[SubagentExecution]) -> None:
    for step, execution in zip(steps, executions, strict=True):
        step.state, step.task_id = State.RUNNING, execution.pk
    _update(steps, "state", "task_id")


def _call_id(step: WorkflowStep) -> str:
    return f"workflow {step.workflow_id} step {step.number}"


def _stage(step: WorkflowStep) -> str:
    return step.arguments.get("stage") or f"{step.function}, line {step.line}"


def _as_value(task: SubagentExecution, files: list[str]) -> Json:
    completed = task.status == Status.COMPLETED
    value: dict[str, Any] = {
        "task_id": task.pk,
        "child_session_id": task.child_id,
        "status": str(task.status),
    }
    value |= {"result": task.value if completed else None, "error": None if completed else task.result}
    return value | {"files": files, "merge": task.merge}


def _files_by_child(tx: Tx, script: Session) -> dict[int, list[str]]:
    files = defaultdict(list)
    if tx.root(script).has_changes:
        tx.flush(FileChange)
        unread = SubagentExecution.objects.filter(workflow_id=script.pk, unread=True).values("child_id")
        changes = FileChange.objects.filter(session_id__in=unread).order_by("path")
        for child_id, path in changes.values_list("session_id", "path"):
            files[child_id].append(path)
    return files


def _announce(tx: Tx, script: Session, log: list[str]) -> None:
    progress = {
        "workflowId": script.task_number,
        "childSessionId": script.pk,
        "agentsRunning": script.running_children,
    }
    frame = frame_text("workflow_progress", script.root_id, progress | {"log": log[-1] if log else None})
    tx.outbox.latest[script.root_id, script.task_number or 0] = frame
