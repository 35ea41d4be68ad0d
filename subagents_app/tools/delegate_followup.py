from pydantic import Field

from sessions_app.agent.tool_use import Answer, StateHandler, ToolUse
from sessions_app.common.errors import ToolError
from sessions_app.models import Session
from sessions_app.store.tx import Tx
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_main_agents
from subagents_app.actions.starting import Origin, follow_up
from subagents_app.models import Invocation

from .child_calls import Started, answer_when_ended
from .shared_arguments import Id, TaskText


class DelegateFollowUp(Arguments):
    """Give a subagent that has ended a further task, and wait here for its result."""

    child_session_id: Id
    task: TaskText = Field(description="The next task. It remembers its earlier work.")


def delegate_followup(
    tx: Tx, parent: Session, calls: list[ToolUse[DelegateFollowUp]], _: None
) -> list[Answer]:
    started: Started = {}
    for call in calls:
        call_id, asked = call.id, call.arguments
        if "task_id" not in parent.open_calls[call_id]:
            try:
                started[call_id] = follow_up(
                    tx,
                    Origin(parent, Invocation.FOLLOWUP, False),
                    call_id,
                    asked.child_session_id,
                    asked.task,
                )
            except ToolError as error:
                started[call_id] = error
    return answer_when_ended(tx, parent, calls, started)


TOOL = Tool(
    name="delegate_followup",
    arguments=DelegateFollowUp,
    kind=Kind.STATE,
    offered=to_main_agents,
    approval=approval.never,
    label=Label(gettext_noop("Follow up"), "agent", "task"),
    handler=StateHandler(delegate_followup, overlaps=True),
    holds_results=True,
)
