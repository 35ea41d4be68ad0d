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


class CancelWorkflow(Arguments):
    """Stop a workflow and its agents."""

    workflow_id: Id


def cancel(tx: Tx, parent: Session, call: ToolUse[CancelWorkflow]) -> Answer:
    execution = tx.part(Executions).workflow(parent, call.arguments.workflow_id)
    if not execution.is_running:
        return {"cancelled": False, "workflow_id": execution.pk, "status": execution.status}
    suppress(tx, [execution])
    return {"cancelled": True, "workflow_id": execution.pk}


TOOL = Tool(
    name="cancel_workflow",
    arguments=CancelWorkflow,
    kind=Kind.STATE,
    offered=to_main_agents,
    approval=approval.never,
    label=Label(gettext_noop("Stop a workflow"), "agent", "workflow_id"),
    handler=one_by_one(cancel),
)
