"""An MCP server's tool, as a record like any built-in tool's."""

from functools import partial

from pydantic import RootModel

from sessions_app.common.errors import ToolError
from sessions_app.common.strings import Json
from sessions_app.models.formats import McpToolSource
from sessions_app.resources.mcp_servers import enabled_servers
from sessions_app.tooling import approval
from sessions_app.tooling.labels import Label
from sessions_app.tooling.tool import Kind, Tool, to_all, to_writers
from sessions_app.workspace.types.outcomes import Outcome, outcome

from .tool_use import ToolContext, ToolUse


class McpArguments(RootModel[Json]):
    """Any object: its server checks it."""


def mcp_tool(name: str, source: McpToolSource) -> Tool:
    return Tool(
        name=name,
        arguments=McpArguments,
        kind=Kind.EXTERNAL,
        offered=to_all if source["read_only"] else to_writers,
        approval=approval.never if source["read_only"] else approval.at_ask_level,
        label=Label(name, "plug", ""),
        handler=partial(_call, source),
    )


async def _call(source: McpToolSource, context: ToolContext, use: ToolUse[McpArguments]) -> Outcome:
    servers, _ = await context.services.shared(enabled_servers)
    if (name := source["server"]) not in servers:
        raise ToolError(f"The MCP server {name} is no longer set up. Go on without it.")
    text, failed = await context.services.mcp.call(name, servers[name], source["tool"], use.arguments.root)
    return outcome(text, failed=failed)
