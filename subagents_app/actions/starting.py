"""Giving work to children. Needs the parent's lock."""

from typing import NamedTuple

from sessions_app.actions.briefings import brief, stored_briefing
from sessions_app.actions.messages import receive
from sessions_app.actions.requests import INHERITED
from sessions_app.actions.scheduling import wake
from sessions_app.common.errors import ToolError
from sessions_app.common.titles import clean_title
from sessions_app.models import Briefing, FileChange, Session, SessionType
from sessions_app.store.tx import Tx
from subagents_app.models import Awaited, Invocation, SubagentExecution

from .executions import Executions


class ChildSetup(NamedTuple):
    """All that a new child starts with, apart from its task."""

    agent_type: str
    briefing: Briefing
    permission_level: str
    model: str
    isolated: bool


FRESH_COPY = (
    "[Retinue] You now have a fresh copy of the workspace as it is now. Any earlier changes of yours that "
    "were not merged, after a conflict, a failure or a cancel, are not in it."
)


class NewTask(NamedTuple):
    call_id: str
    task: str
    title: str
    setup: ChildSetup


def title_for(agent_type: str, task: str, title: str) -> str:
    return clean_title(title) or f"Subagent ({agent_type}): {clean_title(task)}"


def start_children(
    tx: Tx, parent: Session, tasks: list[NewTask], background: bool
) -> list[SubagentExecution]:
    inherited = {name: getattr(parent, name) for name in INHERITED}
    inherited |= {
        "parent_id": parent.pk,
        "type": SessionType.SUBAGENT,
        "created_at": tx.now,
        "active_at": tx.now,
    }
    children = []
    for _, task, title, setup in tasks:
        child = Session(title=title_for(setup.agent_type, task, title), **inherited)
        child.permission_level, child.model = setup.permission_level, setup.model
        child.copy = child.uid if setup.isolated else ""
        child.round_limit = setup.briefing.facts["max_turns"]
        brief(tx, child, setup.briefing)
        children.append(child)
    tx.insert(children)
    invocation = Invocation.BACKGROUND if background else Invocation.DELEGATE
    executions = [
        _assign(tx, parent, child, new.call_id, new.setup.agent_type, new.task, invocation, background)
        for child, new in zip(children, tasks, strict=True)
    ]
    _record(tx, parent, executions)
    return executions


def follow_up(
    tx: Tx, parent: Session, call_id: str, child_id: int, task: str, background: bool
) -> SubagentExecution:
    """Steer a running child, or give one that has ended a new task."""
    earlier = tx.part(Executions).of(parent, f"child_id = {child_id:d}")
    if not earlier:
        raise ToolError(f"You have no subagent with child_session_id {child_id}. check_subagent lists yours.")
    child, last = tx.session(child_id), earlier[-1]
    if last.is_running:
        if not background:
            raise ToolError(
                "That subagent is still running. Steer it with subagent_followup, or wait for it."
            )
        receive(tx, child, task)
        return last
    if child.copy:  # it gets a fresh one, and what was not merged stays on its branch
        child.warnings = []
        FileChange.objects.filter(session_id=child.pk, unmerged=True).delete()
    if child.copy:
        receive(tx, child, FRESH_COPY, shown=False)
    if max_turns := stored_briefing(child.briefing).facts["max_turns"]:
        child.round_limit = child.rounds + max_turns
    execution = _assign(tx, parent, child, call_id, last.agent_type, task, Invocation.FOLLOWUP, background)
    _record(tx, parent, [execution])
    return execution


def _assign(
    tx: Tx,
    parent: Session,
    child: Session,
    call_id: str,
    agent_type: str,
    task: str,
    invocation: Invocation,
    background: bool,
) -> SubagentExecution:
    receive(tx, child, task)
    first_seq = child.seq
    wake(tx, child)
    parent.running_children += 1
    parent.awaited_children += not background
    return SubagentExecution(
        parent_id=parent.pk,
        child_id=child.pk,
        parent_round=parent.rounds,
        tool_call_id=call_id,
        first_seq=first_seq,
        title=child.title,
        agent_type=agent_type,
        task=task,
        invocation_type=invocation,
        background=background,
        awaited="" if background else Awaited.ALL,
        created_at=tx.now,
    )


def _record(tx: Tx, parent: Session, executions: list[SubagentExecution]) -> None:
    tx.part(Executions).add(executions)
    for execution in executions:
        tx.session(execution.child_id).task_number = execution.pk
        created = {
            "childSessionId": execution.child_id,
            "taskId": execution.pk,
            "agentType": execution.agent_type,
            "task": execution.task,
            "title": execution.title,
            "invocationType": execution.invocation_type,
        }
        tx.emit(parent, "subagent_session_created", created)
