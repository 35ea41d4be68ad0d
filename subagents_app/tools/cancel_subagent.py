from sessions_app.actions import ending
from sessions_app.agent.tool_use import Answer, ToolUse, one_by_one
from sessions_app.models import Session
from sessions_app.store.tx import Tx
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_main_agents
from subagents_app.actions.delivery import suppress
from subagents_app.actions.executions import Executions

from .shared_arguments import Id


class CancelSubagent(Arguments):
    """Stop a subagent whose work is no longer needed. It will not report, and its file changes stay."""

    task_id: Id


def cancel(tx: Tx, parent: Session, call: ToolUse[CancelSubagent]) -> Answer:
    [execution] = tx.part(Executions).named(parent, [call.arguments.task_id])
    if not execution.is_running:
        return {"cancelled": False, "task_id": execution.pk, "status": execution.status}
    if execution.workflow_id:  # its script is waiting, and must hear of it
        ending.cancel(tx, tx.session(execution.child_id), "It was cancelled by the main agent.")
    else:
        suppress(tx, [execution])
    return {"cancelled": True, "task_id": execution.pk}


TOOL = Tool(
    name="cancel_subagent",
    arguments=CancelSubagent,
    kind=Kind.STATE,
    offered=to_main_agents,
    approval=approval.never,
    label=Label(gettext_noop("Stop a subagent"), "agent", "task_id"),
    handler=one_by_one(cancel),
)
