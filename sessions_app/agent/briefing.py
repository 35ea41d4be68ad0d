"""Briefs a session that the user started, from its workspace as it is then."""

from sessions_app.actions import hooks
from sessions_app.actions.briefings import new_briefing
from sessions_app.common.strings import Json
from sessions_app.models import Briefing, Permission, Session, SessionType
from sessions_app.models.formats import (
    McpToolSource,
)
from sessions_app.resources.mcp_servers import enabled_servers
from sessions_app.tooling.tool import Audience
from sessions_app.workspace.types.survey import Survey

from . import prompts
from .offered_tools import offered_to
from .registry import specs_for
from .services import Services


def _read_settings(session: Session, survey: Survey) -> tuple[tuple[Json, list[str]], hooks.Extension]:
    is_main = session.type == SessionType.MAIN
    return enabled_servers(), hooks.plugin.extend_briefing(survey) if is_main else hooks.Extension()


async def make_briefing(services: Services, session: Session, survey: Survey) -> tuple[Briefing, list[str]]:
    """Make a session's system prompt and tools, and the warnings that its user should see."""
    (servers, unreadable), extension = await services.reader.run(_read_settings, session, survey)
    offered, unavailable = await services.mcp.tools(servers)
    mcp: dict[str, McpToolSource] = {
        tool["spec"]["name"]: {"server": tool["server"], "tool": tool["tool"], "read_only": tool["read_only"]}
        for tool in offered
    }
    level = session.permission_level
    agent = Audience(is_main=session.type == SessionType.MAIN, may_write=level != Permission.READ_ONLY)
    tools = specs_for(agent) + offered_to(agent, (tool["spec"] for tool in offered), mcp)
    system = prompts.system_prompt(prompts.FOR_THE_USER, survey, level, extension.prompt)
    kept: Survey = {**survey, "conventions": {**survey["conventions"], "role_files": {}, "problems": []}}
    briefing = new_briefing(system, tools, {"survey": kept, "mcp": mcp, "roles": extension.roles})
    return briefing, [*survey["conventions"]["problems"], *extension.warnings, *unreadable, *unavailable]
