"""search_catalog: finds the skills, roles and MCP tools that a prompt has no room to describe."""

from pydantic import Field

from sessions_app.agent import catalog_lists
from sessions_app.agent.setup_files import parse_for
from sessions_app.agent.tool_use import ToolContext, ToolUse
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all
from sessions_app.workspace.types.outcomes import Outcome, outcome


class SearchCatalog(Arguments):
    """Find skills, roles and MCP tools, by keywords or name."""

    query: str = Field(max_length=1000)


async def search_catalog(context: ToolContext, use: ToolUse[SearchCatalog]) -> Outcome:
    catalog = context.briefing.facts.get("catalog", [])
    return outcome(await parse_for(context.session, catalog_lists.search, catalog, use.arguments.query))


TOOL = Tool(
    name=catalog_lists.SEARCH_TOOL,
    arguments=SearchCatalog,
    kind=Kind.EXTERNAL,
    offered=to_all,
    approval=approval.never,
    label=Label(gettext_noop("Search"), "search", "query"),
    handler=search_catalog,
)
