"""Briefs a session that the user started, from its workspace as it is then."""

from collections.abc import Iterable

from sessions_app.actions import hooks
from sessions_app.actions.briefings import new_briefing
from sessions_app.common.strings import Json
from sessions_app.llm.types import ToolSpec
from sessions_app.models import Briefing, Permission, Session, SessionType
from sessions_app.resources.mcp_servers import enabled_servers
from sessions_app.workspace.types import Survey

from . import prompts
from .services import Services
from .tools import workspace_specs

WRITE_TOOLS = ("write_file", "edit_file")


def usable(specs: Iterable[ToolSpec], mcp: Json, level: str) -> list[ToolSpec]:
    """Those that the permission level leaves any use for."""
    if level != Permission.READ_ONLY:
        return list(specs)
    writers = {*WRITE_TOOLS, *(name for name, tool in mcp.items() if not tool["read_only"])}
    return [spec for spec in specs if spec["name"] not in writers]


def _read_settings(session: Session, survey: Survey) -> tuple[tuple[Json, list[str]], hooks.Extension]:
    is_main = session.type == SessionType.MAIN
    return enabled_servers(), hooks.plugin.extend_briefing(survey) if is_main else hooks.Extension()


async def make_briefing(services: Services, session: Session, survey: Survey) -> tuple[Briefing, list[str]]:
    """Also returns what the user should be warned of."""
    (servers, unreadable), extension = await services.reader.run(_read_settings, session, survey)
    offered, unavailable = await services.mcp.tools(servers)
    mcp = {
        tool["spec"]["name"]: {"server": tool["server"], "tool": tool["tool"], "read_only": tool["read_only"]}
        for tool in offered
    }
    level = session.permission_level
    tools = usable([*workspace_specs(), *extension.tools, *(tool["spec"] for tool in offered)], mcp, level)
    system = prompts.system_prompt(prompts.FOR_THE_USER, survey, level, extension.prompt)
    kept = {**survey, "conventions": {**survey["conventions"], "role_files": {}, "problems": []}}
    briefing = new_briefing(system, tools, {"survey": kept, "mcp": mcp, **extension.facts})
    return briefing, [*survey["conventions"]["problems"], *extension.warnings, *unreadable, *unavailable]
