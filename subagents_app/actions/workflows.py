"""Starting and ending workflows. Needs the parent's lock."""

from typing import Any, NamedTuple

from django.db.models import Count

from sessions_app.actions import ending
from sessions_app.actions.messages import receive, take_unread
from sessions_app.actions.scheduling import set_phase
from sessions_app.common.errors import Conflict
from sessions_app.common.strings import counted, storable
from sessions_app.common.titles import clean_title
from sessions_app.models import FileChange, Message, Phase, Role, Session, Wait
from sessions_app.store.tx import Tx, changing
from subagents_app.models import Invocation, Status, SubagentExecution, Workflow

from . import delivery, workflow_steps
from .executions import Executions
from .starting import Origin, assign, new_child

LISTED_FILES, LISTED_TASKS = 20, 20


class NewWorkflow(NamedTuple):
    script: str
    title: str
    most_agents: int | None
    args: Any = None
    reuses: int | None = None  # the session of the workflow whose agents' results stand in for new ones


def start(tx: Tx, parent: Session, call_id: str, new: NewWorkflow) -> SubagentExecution:
    session = new_child(tx, parent, clean_title(new.title) or "Workflow")
    session.runs_script, session.briefing = True, parent.briefing
    tx.insert([session])
    execution = assign(
        tx, Origin(parent, Invocation.SCRIPT, True), session, call_id, "workflow", session.title
    )
    tx.part(Executions).add([execution])
    Workflow.objects.create(
        session_id=session.pk,
        execution_id=execution.pk,
        script=storable(new.script).removeprefix("\ufeff").replace("\r\n", "\n"),
        args=new.args,
        most_agents=new.most_agents,
        reuses_id=new.reuses,
    )
    created = {"workflowId": execution.pk, "childSessionId": session.pk, "title": session.title}
    tx.emit(parent, "workflow_created", created | {"mostAgents": new.most_agents})
    return execution


def start_for_user(main: Session, new: NewWorkflow) -> SubagentExecution:
    """Run a workflow as all the work of a new session, which then ends with it and calls no model."""
    with changing(main) as (tx, main):
        if main.phase != Phase.IDLE:
            raise Conflict("A workflow can be run by hand only in a new session.")
        main.title = main.title or clean_title(new.title)
        receive(tx, main, f"Run the workflow {new.title}.")
        main.answered = True
        set_phase(tx, main, Phase.WAITING_SUBAGENTS, Wait.SUBAGENTS)
        return start(tx, main, "user", new)


def failed_just_now(tx: Tx, parent: Session) -> int | None:
    """The session of the parent's latest workflow, if that failed and no message or undo has come since."""
    latest = tx.part(Executions).of(parent, f"invocation_type = '{Invocation.SCRIPT}'")[-1:]
    if not latest or latest[0].status != Status.FAILED:
        return None
    tx.flush(Message)
    since = Message.objects.filter(session_id=parent.pk, role=Role.USER, created_at__gt=latest[0].ended_at)
    is_news = (not private.keys() & {"result", "told"} for private in since.values_list("private", flat=True))
    return None if any(is_news) else latest[0].child_id


def ended(tx: Tx, script: Session, result: str) -> None:
    """Cancel a workflow's running agents, and deliver its own result or its error."""
    workflow_steps.collect_results(tx, script)  # a corrected script may use them
    delivery.suppress(tx, tx.part(Executions).of_workflow(script, "ended_at IS NULL"))
    Workflow.objects.filter(pk=script.pk).update(snapshot=b"")
    parent = tx.root(script)
    has_no_model_work = parent.waiting_for_subagents and not (parent.rounds or parent.unread_messages)
    execution = delivery.child_ended(tx, script, result)
    execution.note = _account_of(tx, script, execution)
    ended_frame = {"workflowId": execution.pk, "childSessionId": script.pk, "status": execution.status}
    tx.emit(parent, "workflow_ended", ended_frame)
    if has_no_model_work:
        take_unread(tx, parent)
        if execution.status == Status.COMPLETED:
            ending.complete(tx, parent, result)
        else:
            ending.fail(tx, parent, script.error or "The workflow was cancelled.")


def _account_of(tx: Tx, script: Session, execution: SubagentExecution) -> str:
    """What its agents came to, in a few lines however many they were."""
    tx.flush(SubagentExecution, FileChange)
    tasks = SubagentExecution.objects.filter(workflow_id=script.pk)
    by_status = tasks.values_list("status").annotate(Count("id")).order_by("status")
    lines = [
        f"Its agents' tasks: {', '.join(f'{n:,} {status.lower()}' for status, n in by_status) or 'none'}."
    ]
    if reused := Workflow.objects.values_list("agents_reused", flat=True).get(pk=script.pk):
        lines.append(f"It reused {counted(reused, 'result')} of an earlier workflow's agents.")
    changes = FileChange.objects.filter(root_id=script.root_id, unmerged=False)
    changes = changes.filter(session_id__in=tasks.values("child_id")) | changes.filter(session_id=script.pk)
    paths = changes.order_by("path").values_list("path", flat=True).distinct()
    if total := paths.count():
        listed = ", ".join(path[-200:] for path in paths[:LISTED_FILES])
        lines.append(f"It changed {counted(total, 'file')}: {listed}{', ...' * (total > LISTED_FILES)}")
    if execution.status != Status.COMPLETED:
        completed = tasks.filter(status=Status.COMPLETED).order_by("id").values_list("id", flat=True)
        if first := ", ".join(map(str, completed[:LISTED_TASKS])):
            lines.append(
                f"check_subagent(task_id, offset=0) gives a completed result (the first task_ids: {first}). "
                f"In a corrected script with reuse={execution.pk}, each agent call with the same "
                "arguments gets its completed result back at no cost. Commands run again."
            )
        lines.append("check_workflow() with no arguments gives the manual.")
    return "\n".join(lines)
