from sessions_app.agent.tool_use import Answer, ToolContext, ToolUse, one_by_one
from sessions_app.models import Session
from sessions_app.store.tx import Tx
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_main_agents
from subagents_app import reports
from subagents_app.actions.executions import Executions
from subagents_app.workflows import progress
from subagents_app.workflows.manual import MANUAL
from subagents_app.workflows.saved import list_scripts

from .shared_arguments import Id


class CheckWorkflow(Arguments):
    """See a workflow's progress, or with no arguments, the manual for scripts."""

    workflow_id: Id | None = None


async def find_saved(context: ToolContext, calls: list[ToolUse[CheckWorkflow]]) -> dict[str, str]:
    wanted = any(call.arguments.workflow_id is None for call in calls)
    return await list_scripts(context.workspace, calls[0].key) if wanted else {}


def check(tx: Tx, parent: Session, call: ToolUse[CheckWorkflow], saved: dict[str, str]) -> Answer:
    if call.arguments.workflow_id is None:
        own = tx.part(Executions).of(parent, "invocation_type = 'SCRIPT'")
        return {
            "manual": MANUAL,
            "saved_scripts": saved,
            "workflows": [reports.handle(execution) for execution in own],
        }
    execution = tx.part(Executions).workflow(parent, call.arguments.workflow_id)
    tx.flush()
    return reports.handle(execution) | progress.for_model(execution.child_id)


TOOL = Tool(
    name="check_workflow",
    arguments=CheckWorkflow,
    kind=Kind.STATE,
    offered=to_main_agents,
    approval=approval.never,
    label=Label(gettext_noop("Check on a workflow"), "agent", "workflow_id"),
    handler=one_by_one(check, find_saved),
)
