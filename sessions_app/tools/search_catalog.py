"""search_catalog: finds the skills, roles and MCP tools that a prompt has no room to describe."""

from pydantic import Field

from sessions_app.agent import catalog_lists
from sessions_app.agent.errands import put_beside_output
from sessions_app.agent.setup_files import parse_for
from sessions_app.agent.tool_use import ToolContext, ToolUse
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all
from sessions_app.workspace.operations.skill_files import copy_skill
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome, outcome


class SearchCatalog(Arguments):
    """Find skills, roles and MCP tools, by keywords or name."""

    query: str = Field(max_length=1000)


async def search_catalog(context: ToolContext, use: ToolUse[SearchCatalog]) -> Outcome:
    catalog = context.briefing.facts.get("catalog", [])
    found = await parse_for(context.session, catalog_lists.search, catalog, use.arguments.query)
    for entry in catalog_lists.named(catalog, use.arguments.query):
        if "text" in entry:
            found += f"\n\n[{await _where_its_files_are(context, entry['path'])}]"
    return outcome(found)


async def _where_its_files_are(context: ToolContext, path: str) -> str:
    try:
        copy = await put_beside_output(context, copy_skill, path=path)
    except WorkspaceError as error:
        return f"The files beside the skill cannot be given to you. {error}"
    return f"A copy of the skill's folder is at {copy} for you to read and run."


TOOL = Tool(
    name=catalog_lists.SEARCH_TOOL,
    arguments=SearchCatalog,
    kind=Kind.EXTERNAL,
    offered=to_all,
    approval=approval.never,
    label=Label(gettext_noop("Search"), "search", "query"),
    handler=search_catalog,
)
