"""Giving work to children. Needs the parent's lock."""

from typing import NamedTuple

from sessions_app.actions.briefings import ask_if_parent_does, brief, stored_briefing
from sessions_app.actions.copy_reports import plan_step
from sessions_app.actions.forks import copy_history
from sessions_app.actions.messages import receive
from sessions_app.actions.requests import INHERITED
from sessions_app.actions.scheduling import wake
from sessions_app.actions.settings import LEVELS
from sessions_app.common.errors import ToolError
from sessions_app.common.titles import clean_title
from sessions_app.models import Briefing, Session, SessionType
from sessions_app.models.formats import AnswerRules
from sessions_app.store.rows import table
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.merges import merge_of
from subagents_app.models import Awaited, Invocation, SubagentExecution

from .delivery import end_stopped_task
from .executions import Executions

ANSWER_IN_JSON = "\n\n[Retinue] Your last message must be only JSON that fits this JSON Schema:\n"


class ChildSetup(NamedTuple):
    """All that a new child starts with, apart from its task."""

    agent_type: str
    briefing: Briefing
    permission_level: str
    model: str
    isolated: bool
    effort: str = ""
    answer_rules: AnswerRules = AnswerRules()
    fork_notice: str = ""  # if it starts from its parent's history: what it is told after that


class NewTask(NamedTuple):
    call_id: str
    task: str
    title: str
    setup: ChildSetup
    stage: str = ""


class Origin(NamedTuple):
    """Who gives a task, and so who gets its result."""

    recipient: Session  # the parent, or one of its workflows
    invocation: Invocation
    background: bool  # or else the recipient is waiting for it


def title_for(agent_type: str, task: str, title: str) -> str:
    return clean_title(title) or f"Subagent ({agent_type}): {clean_title(task)}"


def new_child(tx: Tx, parent: Session, title: str) -> Session:
    inherited = {name: getattr(parent, name) for name in INHERITED}
    return table(Session).new(
        parent_id=parent.pk,
        type=SessionType.SUBAGENT,
        title=title,
        created_at=tx.now,
        active_at=tx.now,
        **inherited,
    )


def start_children(tx: Tx, origin: Origin, tasks: list[NewTask]) -> list[SubagentExecution]:
    parent, children = tx.root(origin.recipient), []
    for new in tasks:
        setup = new.setup
        child = new_child(tx, parent, title_for(setup.agent_type, new.task, new.title))
        child.model, child.effort = setup.model, setup.effort
        # The set-up has the level that the parent's run began with, which the user may have lowered since.
        child.permission_level = min(setup.permission_level, parent.permission_level, key=LEVELS.index)
        child.copy = child.uid if setup.isolated else ""
        child.round_limit = setup.briefing.facts["max_turns"]
        child.answer_rules = setup.answer_rules.copy()
        brief(tx, child, setup.briefing)
        ask_if_parent_does(tx, parent, child, setup.briefing)
        children.append(child)
    tx.insert(children)
    copy_history(
        tx, parent, [child for child, new in zip(children, tasks, strict=True) if new.setup.fork_notice]
    )
    executions = []
    for child, new in zip(children, tasks, strict=True):
        if new.setup.fork_notice:
            receive(tx, child, new.setup.fork_notice, shown=False)
        executions.append(assign(tx, origin, child, new.call_id, new.setup.agent_type, new.task, new.stage))
    _record(tx, parent, executions)
    return executions


def follow_up(
    tx: Tx, origin: Origin, call_id: str, child_id: int, task: str, result_schema: str = "", stage: str = ""
) -> SubagentExecution:
    """Steer a running child, or give one that has ended a new task."""
    parent = tx.root(origin.recipient)
    earlier = tx.part(Executions).of_child(parent, child_id)
    if not earlier or earlier[-1].is_workflow:
        raise ToolError(f"You have no subagent with child_session_id {child_id}. check_subagent lists yours.")
    child, last = tx.session(child_id), earlier[-1]
    if last.is_running and not child.is_active:
        end_stopped_task(tx, child)
    if last.is_running:
        if not origin.background:
            raise ToolError(
                "That subagent is still running. Steer it with subagent_followup, or wait for it."
            )
        receive(tx, child, task)
        return last
    if max_turns := stored_briefing(child.briefing).facts["max_turns"]:
        child.round_limit = child.rounds + max_turns
    # Its check and its hold stay, as they guard the workspace. The form of its answer belongs to one task.
    child.answer_rules.pop("failures", None)
    child.answer_rules.pop("result_schema", None)
    if result_schema:
        child.answer_rules["result_schema"] = result_schema
    execution = assign(tx, origin, child, call_id, last.agent_type, task, stage)
    _record(tx, parent, [execution])
    return execution


def assign(
    tx: Tx, origin: Origin, child: Session, call_id: str, agent_type: str, task: str, stage: str = ""
) -> SubagentExecution:
    """Send a child its task and wake it. The caller saves the execution."""
    recipient, schema = origin.recipient, child.answer_rules.get("result_schema")
    receive(tx, child, task + ANSWER_IN_JSON + schema if schema else task)
    first_seq = child.seq
    if child.copy:
        plan_step(tx, child, "open")
    wake(tx, child)
    awaited = Awaited.ANY if recipient.runs_script else "" if origin.background else Awaited.ALL
    recipient.running_children += 1
    recipient.awaited_children += bool(awaited)
    return table(SubagentExecution).new(
        parent_id=recipient.root_id,
        child_id=child.pk,
        workflow_id=recipient.pk if recipient.runs_script else None,
        stage=stage,
        parent_round=recipient.rounds,
        tool_call_id=call_id,
        first_seq=first_seq,
        title=child.title,
        agent_type=agent_type,
        task=task,
        invocation_type=origin.invocation,
        background=origin.background,
        awaited=awaited,
        gives_json=bool(schema) or child.runs_script,
        merge=merge_of("PENDING") if child.copy else None,
        created_at=tx.now,
    )


def _record(tx: Tx, parent: Session, executions: list[SubagentExecution]) -> None:
    tx.part(Executions).add(executions)
    for execution in executions:
        created = {
            "childSessionId": execution.child_id,
            "taskId": execution.pk,
            "agentType": execution.agent_type,
            "task": execution.task,
            "title": execution.title,
            "invocationType": execution.invocation_type,
        }
        tx.emit(parent, "subagent_session_created", created)
