"""What the calls that start children share: setting them up, starting them, and waiting for their ends."""

from typing import Any

from sessions_app.agent.tool_use import Answer, NotYet, ToolContext, ToolUse
from sessions_app.common.errors import ToolError
from sessions_app.models import Session
from sessions_app.store.tx import Tx
from subagents_app import reports
from subagents_app.actions.executions import Executions
from subagents_app.actions.starting import ChildSetup, NewTask, Origin, start_children
from subagents_app.child_setup import ChildOptions, set_up
from subagents_app.models import Invocation, SubagentExecution

ChildSetups = dict[ChildOptions, ChildSetup | ToolError]
Started = dict[str, SubagentExecution | ToolError]  # by the id of the call


async def set_up_children(context: ToolContext, calls: list[ToolUse[Any]]) -> ChildSetups:
    """Work out each kind of child that these calls ask for. A call that has its child already needs none."""
    wanted = {ChildOptions.of(call.arguments) for call in calls if "task_id" not in call.progress}
    return await set_up(context, wanted, calls[0].key)


def start_each(
    tx: Tx, parent: Session, calls: list[ToolUse[Any]], setups: ChildSetups, background: bool
) -> Started:
    """Start a child for each call, but for those whose set-up was refused."""
    outcomes: dict[str, Any] = {call.id: setups[ChildOptions.of(call.arguments)] for call in calls}
    tasks = [
        NewTask(call.id, call.arguments.task, call.arguments.title, outcomes[call.id])
        for call in calls
        if isinstance(outcomes[call.id], ChildSetup)
    ]
    origin = Origin(parent, Invocation.BACKGROUND if background else Invocation.DELEGATE, background)
    return outcomes | {each.tool_call_id: each for each in start_children(tx, origin, tasks)}


def answer_when_ended(tx: Tx, parent: Session, calls: list[ToolUse[Any]], started: Started) -> list[Answer]:
    """Answer each call whose task has ended. A call remembers its task, so it never starts a second child."""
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
