from pydantic import Field

from sessions_app.actions.commands import running_command
from sessions_app.agent.tool_use import Answer, ToolUse, one_by_one
from sessions_app.models import Session
from sessions_app.store.tx import Tx
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_main_agents
from subagents_app import reports
from subagents_app.actions.executions import Executions

from .shared_arguments import Id


class CheckSubagent(Arguments):
    """See one subagent's progress now, or with no task_id, all of them. Use it when the user asks or you
    must decide whether to steer or cancel, not to wait."""

    task_id: Id | None = None
    offset: int | None = Field(None, ge=0, description="Read an ended subagent's result from this character.")


def check(tx: Tx, parent: Session, call: ToolUse[CheckSubagent]) -> Answer:
    task_id, offset = call.arguments.task_id, call.arguments.offset
    if task_id is None:
        every = tx.part(Executions).of(parent, "background", ("latest_output",))
        share = min(reports.LATEST_OUTPUT, reports.WHOLE_RESULT // max(1, len(every)))
        return {"background_subagents": [reports.progress(execution, share) for execution in every]}
    [execution] = tx.part(Executions).named(parent, [task_id], ("latest_output", "result"))
    answer = reports.progress(execution, reports.LATEST_OUTPUT)
    if execution.is_running and (command := running_command(execution.child_id, tx.now)):
        answer["running_command"] = command
    if offset is not None and not execution.is_running:
        answer |= {"next_offset": None} | reports.result_part(execution, offset)
    return answer


TOOL = Tool(
    name="check_subagent",
    arguments=CheckSubagent,
    kind=Kind.STATE,
    offered=to_main_agents,
    approval=approval.never,
    label=Label(gettext_noop("Check on subagents"), "agent", "task_id"),
    handler=one_by_one(check),
    holds_results=True,
)
