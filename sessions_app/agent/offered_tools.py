"""The tools that one session was offered."""

from dataclasses import replace
from functools import partial
from typing import Any

from sessions_app.common.errors import ToolError
from sessions_app.models import Briefing
from sessions_app.models.formats import McpToolSource
from sessions_app.tooling.approval import ApprovalReason, Rights
from sessions_app.tooling.tool import Tool

from .catalog_lists import CALL_TOOL
from .mcp_tools import is_in_catalog, mcp_tool
from .registry import built_in_tools


def find_tool(briefing: Briefing, name: str) -> Tool:
    """Find the tool that a model means, or raise a ToolError that lists those that it has."""
    if any(spec["name"] == name for spec in briefing.tools) or is_in_catalog(briefing, name):
        tool = _record(name, briefing.facts["mcp"])
        return replace(tool, approval=partial(_approval_of_named, briefing)) if name == CALL_TOOL else tool
    names = ", ".join(spec["name"] for spec in briefing.tools) or "none"
    raise ToolError(f"You have no tool named {name[:100]!r} in this session. Your tools are: {names}.")


def _approval_of_named(briefing: Briefing, wanted: Any, rights: Rights) -> ApprovalReason | None:
    """Apply the rule of the MCP tool that call_catalog_tool names. One that the agent lacks fails unasked."""
    if not is_in_catalog(briefing, wanted.name):
        return None
    return mcp_tool(wanted.name, briefing.facts["mcp"][wanted.name]).approval(wanted.arguments, rights)


def _record(name: str, mcp: dict[str, McpToolSource]) -> Tool:
    return built_in_tools().get(name) or mcp_tool(name, mcp[name])
