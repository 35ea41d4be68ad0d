from sessions_app.agent.tool_use import Answer, StateHandler, ToolUse
from sessions_app.common.errors import ToolError
from sessions_app.models import Session
from sessions_app.store.tx import Tx
from sessions_app.tooling import approval
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_main_agents
from subagents_app import reports

from .child_calls import ChildSetups, set_up_children, start_each
from .shared_arguments import NewChild


class SpawnSubagent(NewChild):
    """Start a subagent in the background and return at once. Its result is delivered to you when it ends:
    never poll for it. To start several, make all the calls in one reply."""


def spawn(tx: Tx, parent: Session, calls: list[ToolUse[SpawnSubagent]], setups: ChildSetups) -> list[Answer]:
    started = start_each(tx, parent, calls, setups, background=True)
    return [each if isinstance(each, ToolError) else reports.handle(each) for each in started.values()]


TOOL = Tool(
    name="spawn_subagent",
    arguments=SpawnSubagent,
    kind=Kind.STATE,
    offered=to_main_agents,
    approval=approval.never,
    label=Label(gettext_noop("Spawn"), "agent", "task"),
    handler=StateHandler(spawn, set_up_children),
)
