"""Every built-in tool, found in the packages that hold them."""

from functools import cache

from sessions_app.actions import hooks
from sessions_app.llm.types import ToolSpec
from sessions_app.tooling.discovery import tools_in
from sessions_app.tooling.tool import Audience, Tool


@cache
def own_tools() -> dict[str, Tool]:
    """The tools of a single agent, without the plugin's."""
    return tools_in("sessions_app.workspace.tools", "sessions_app.tools")


@cache
def built_in_tools() -> dict[str, Tool]:
    return own_tools() | tools_in(hooks.plugin.tool_package)


def specs_for(agent: Audience) -> list[ToolSpec]:
    """The built-in tools that such an agent is offered, as its model sees them."""
    return [tool.spec for tool in built_in_tools().values() if tool.offered(agent)]
