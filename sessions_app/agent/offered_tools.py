"""The tools that one session was offered."""

from collections.abc import Iterable

from sessions_app.common.errors import ToolError
from sessions_app.llm.types import ToolSpec
from sessions_app.models import Briefing
from sessions_app.models.formats import McpToolSource
from sessions_app.tooling.tool import Audience, Tool

from .mcp_tools import mcp_tool
from .registry import built_in_tools


def find_tool(briefing: Briefing, name: str) -> Tool:
    """The tool that a model means, or a ToolError that lists those that it has."""
    if any(spec["name"] == name for spec in briefing.tools):
        return _record(name, briefing.facts["mcp"])
    names = ", ".join(spec["name"] for spec in briefing.tools) or "none"
    raise ToolError(f"You have no tool named {name[:100]!r} in this session. Your tools are: {names}.")


def offered_to(agent: Audience, specs: Iterable[ToolSpec], mcp: dict[str, McpToolSource]) -> list[ToolSpec]:
    """Those of these tools that such an agent may have."""
    return [spec for spec in specs if _record(spec["name"], mcp).offered(agent)]


def _record(name: str, mcp: dict[str, McpToolSource]) -> Tool:
    return built_in_tools().get(name) or mcp_tool(name, mcp[name])
