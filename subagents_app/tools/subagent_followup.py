from pydantic import Field

from sessions_app.agent.tool_use import Answer, ToolUse, one_by_one
from sessions_app.models import Session
from sessions_app.store.tx import Tx
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_main_agents
from subagents_app import reports
from subagents_app.actions.starting import Origin, follow_up
from subagents_app.models import Invocation

from .shared_arguments import Id, TaskText


class FollowUp(Arguments):
    """Send text to a subagent and return at once. A running one reads it before its next step. One that has
    ended goes on in the background, with all that it knew, under a new task_id."""

    child_session_id: Id
    task: TaskText = Field(description="The correction, or the next task.")


def subagent_followup(tx: Tx, parent: Session, call: ToolUse[FollowUp]) -> Answer:
    return reports.handle(
        follow_up(
            tx,
            Origin(parent, Invocation.FOLLOWUP, True),
            call.id,
            call.arguments.child_session_id,
            call.arguments.task,
        )
    )


TOOL = Tool(
    name="subagent_followup",
    arguments=FollowUp,
    kind=Kind.STATE,
    offered=to_main_agents,
    approval=approval.never,
    label=Label(gettext_noop("Follow up"), "agent", "task"),
    handler=one_by_one(subagent_followup),
)
