"""call_catalog_tool: calls an MCP tool that is not in the agent's own list of tools."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from sessions_app.agent.catalog_lists import CALL_TOOL
from sessions_app.agent.mcp_tools import call_mcp_tool, usable_source
from sessions_app.agent.tool_use import ToolContext, ToolUse
from sessions_app.common.strings import Json
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments, parse
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all
from sessions_app.workspace.types.outcomes import Outcome


class CallCatalogTool(Arguments):
    """Call an MCP tool that search_catalog found."""

    name: str
    # Some models can write an object of unknown shape only as JSON in a string.
    arguments: Annotated[
        Json, BeforeValidator(lambda given: parse(given) if isinstance(given, str) else given)
    ] = Field(default_factory=dict)


async def call_catalog_tool(context: ToolContext, use: ToolUse[CallCatalogTool]) -> Outcome:
    source = usable_source(context.briefing, use.arguments.name)
    return await call_mcp_tool(context, source, use.arguments.arguments)


TOOL = Tool(
    name=CALL_TOOL,
    arguments=CallCatalogTool,
    kind=Kind.EXTERNAL,
    offered=to_all,
    approval=approval.at_ask_level,  # `find_tool` replaces this by the rule of the tool that is named
    label=Label(gettext_noop("Call"), "plug", "name"),
    handler=call_catalog_tool,
    calls=lambda wanted: wanted.name,
)
