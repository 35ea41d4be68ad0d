"""An MCP server's tool, as a record like any built-in tool's."""

from contextlib import suppress

from pydantic import RootModel

from sessions_app.common.errors import ToolError
from sessions_app.common.strings import Json
from sessions_app.mcp_client.results import MAX_RESULT_CHARS, bounded
from sessions_app.models import Briefing, Permission, Session
from sessions_app.models.formats import McpToolSource
from sessions_app.resources.mcp_servers import enabled_servers
from sessions_app.resources.session_servers import servers_in_use, servers_of
from sessions_app.tooling import approval
from sessions_app.tooling.labels import Label
from sessions_app.tooling.tool import Kind, Tool, to_all, to_writers
from sessions_app.workspace.operations.saved_output import save_output
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome, outcome

from .catalog_lists import SEARCH_TOOL
from .errands import put_beside_output
from .services import Services
from .tool_use import ToolContext, ToolUse

MOST_SAVED_CHARS = 10_000_000  # which fit in one message to a runner, even if all must be escaped


class McpArguments(RootModel[Json]):
    """Any object: its server checks it."""


def mcp_tool(name: str, source: McpToolSource) -> Tool:
    async def call(context: ToolContext, use: ToolUse[McpArguments]) -> Outcome:
        return await call_mcp_tool(context, source, use.arguments.root)

    return Tool(
        name=name,
        arguments=McpArguments,
        kind=Kind.EXTERNAL,
        offered=to_all if source["read_only"] else to_writers,
        approval=approval.never if source["read_only"] else approval.at_ask_level,
        label=Label(name, "plug", ""),
        handler=call,
    )


async def configured_servers(services: Services, session: Session) -> tuple[dict[str, Json], list[str]]:
    """Read a session's servers and any problems, and see that a server stops once nobody has it."""

    def all_wanted() -> list[tuple[str, Json]]:
        return [*enabled_servers()[0].items(), *servers_in_use()]

    def of_session() -> tuple[dict[str, Json], list[str]]:
        servers, problems = enabled_servers()
        return servers_of(session) | servers, problems

    services.mcp.watch(lambda: services.reader.run(all_wanted))
    return await services.reader.run(of_session)


def is_in_catalog(briefing: Briefing, name: str) -> bool:
    """Whether this is an MCP tool that the agent's role and permission level leave it."""
    return any(
        entry["kind"] == "tool" and entry["name"] == name for entry in briefing.facts.get("catalog", [])
    )


def usable_source(briefing: Briefing, name: str) -> McpToolSource:
    if not is_in_catalog(briefing, name):
        raise ToolError(f"You have no MCP tool named {name[:100]!r}. Find yours with {SEARCH_TOOL}.")
    return briefing.facts["mcp"][name]


async def call_mcp_tool(context: ToolContext, source: McpToolSource, arguments: Json) -> Outcome:
    if context.session.permission_level == Permission.READ_ONLY and not source["read_only"]:
        raise ToolError("You may only read, and that tool may change things.")
    servers, _ = await configured_servers(context.services, context.session)
    if (name := source["server"]) not in servers:
        raise ToolError(f"The MCP server {name} is no longer set up. Go on without it.")
    answer = await context.services.mcp.call(name, servers[name], source["tool"], arguments)
    result = outcome(bounded(answer.text, await _save_if_long(context, answer.text)), failed=answer.failed)
    if answer.pictures:
        result["pictures"] = list(answer.pictures)
    return result


async def _save_if_long(context: ToolContext, text: str) -> str:
    """Return the path of the saved text, or nothing."""
    if MAX_RESULT_CHARS < len(text) <= MOST_SAVED_CHARS:
        with suppress(WorkspaceError):  # which must not cost the call its result
            return await put_beside_output(context, save_output, text=text)
    return ""
