"""The update_plan tool: an agent's own to-do list."""

from typing import Literal

from pydantic import Field

from sessions_app.agent.tool_use import Answer, ToolUse, one_by_one
from sessions_app.common.strings import storable
from sessions_app.models import Session
from sessions_app.models.todo_lists import TodoList, TodoStep
from sessions_app.store.tx import Tx
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all


class PlanStep(Arguments):
    text: str = Field(min_length=1, max_length=500)
    status: Literal["pending", "in_progress", "done"]


class UpdatePlan(Arguments):
    """Replace your to-do list, which the user sees. For work of several steps."""

    steps: list[PlanStep] = Field(max_length=100)


def update_plan(tx: Tx, session: Session, use: ToolUse[UpdatePlan]) -> Answer:
    steps = [TodoStep(text=storable(step.text), status=step.status) for step in use.arguments.steps]
    position = session.open_calls[use.id]["position"]
    assert position is not None  # only Retinue's own calls have none
    tx.add(TodoList(session_id=session.pk, tool_call_id=use.id, position=position, steps=steps))
    return {"steps": len(steps), "done": sum(step["status"] == "done" for step in steps)}


TOOL = Tool(
    name="update_plan",
    arguments=UpdatePlan,
    kind=Kind.STATE,
    offered=to_all,
    approval=approval.never,
    label=Label(gettext_noop("Update the plan"), "thought", ""),
    handler=one_by_one(update_plan),
    role_names=("todowrite",),
)
