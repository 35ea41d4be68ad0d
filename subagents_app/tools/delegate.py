from sessions_app.agent.tool_use import Answer, StateHandler, ToolUse
from sessions_app.models import Session
from sessions_app.store.tx import Tx
from sessions_app.tooling import approval
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_main_agents

from .child_calls import ChildSetups, answer_when_ended, set_up_children, start_each
from .shared_arguments import NewChild


class Delegate(NewChild):
    """Like spawn_subagent, but wait here for the result. Several in one reply run side by side."""

    describes_fields = False


def delegate(tx: Tx, parent: Session, calls: list[ToolUse[Delegate]], setups: ChildSetups) -> list[Answer]:
    new = [call for call in calls if "task_id" not in parent.open_calls[call.id]]
    return answer_when_ended(tx, parent, calls, start_each(tx, parent, new, setups, background=False))


TOOL = Tool(
    name="delegate",
    arguments=Delegate,
    kind=Kind.STATE,
    offered=to_main_agents,
    approval=approval.never,
    label=Label(gettext_noop("Delegate"), "agent", "task"),
    handler=StateHandler(delegate, set_up_children, overlaps=True),
    holds_results=True,
)
