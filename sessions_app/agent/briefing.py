"""Makes a session's system prompt and tools, from its workspace and the MCP servers as they are now."""

from collections.abc import Callable
from typing import NamedTuple

from sessions_app.actions import hooks
from sessions_app.actions.briefings import brief_if_current, new_briefing, warn
from sessions_app.llm.types import ToolSpec
from sessions_app.models import Briefing, Permission, Session, SessionType
from sessions_app.models.formats import BriefingFacts, CatalogEntry, McpToolSource
from sessions_app.tooling.tool import Audience
from sessions_app.workspace.types.survey import Survey

from . import catalog_lists, prompts, topics
from .catalog_lists import CALL_TOOL, SEARCH_TOOL
from .journal import Journal
from .mcp_tools import configured_servers
from .registry import built_in_tools, specs_for
from .services import Services
from .setup_files import SetupReader, parse_for
from .workspace_client import WorkspaceClient


class Findings(NamedTuple):
    """What a session that the user started has to work with."""

    facts: BriefingFacts
    plugin_prompt: str
    warnings: list[str]


async def brief_session(
    services: Services, session: Session, journal: Journal, workspace: WorkspaceClient
) -> Briefing:
    """Brief a session that the user started. The briefing and any warnings are saved with the next write."""
    key = f"{session.uid}-survey-{session.history_length}"
    survey = await SetupReader(services, session, workspace).survey(key, with_status=True)
    facts, plugin_prompt, warnings = await find_facts(services, session, survey)
    level = session.permission_level
    agent = Audience(is_main=session.type == SessionType.MAIN, may_write=level != Permission.READ_ONLY)
    # It always has the catalog's tools, so that a server which starts later needs no change to this list.
    tools = specs_for(agent) + catalog_lists.direct_tools(facts["catalog"], facts["mcp"])
    opening = [prompts.FOR_THE_USER, prompts.HOW_TO_WORK, plugin_prompt]
    briefing = _assemble(session, level, opening, survey, tools, facts)
    journal.defer(brief_if_current, briefing, session.settings_version)
    journal.defer(warn, warnings)
    return briefing


async def find_facts(
    services: Services, session: Session, survey: Survey, retry_mcp: bool = False
) -> Findings:
    """Add the roles and the MCP servers' tools to a survey."""
    servers, unusable = await configured_servers(services, session)
    offer = await services.mcp.offer(servers, retry_now=retry_mcp)
    extension = hooks.Extension()
    if session.type == SessionType.MAIN or session.runs_script:
        extension = await parse_for(session, hooks.plugin.extend_briefing, survey)
    sources: dict[str, McpToolSource] = {
        tool["spec"]["name"]: {"server": tool["server"], "tool": tool["tool"], "read_only": tool["read_only"]}
        for tool in offer.tools
    }
    conventions = survey["conventions"]
    entries = [
        *map(catalog_lists.role_entry, extension.roles.values()),
        *map(catalog_lists.skill_entry, conventions["skills"]),
        *(catalog_lists.tool_entry(tool["spec"]) for tool in offer.tools),
    ]
    # Subagents are briefed from this. It has no git status, which would keep them from sharing a prompt.
    kept: Survey = {**survey, "conventions": {**conventions, "skills": [], "role_files": {}, "problems": []}}
    kept.pop("git_status", None)
    kept.pop("nested", None)
    facts = BriefingFacts(survey=kept, mcp=sources, roles=extension.roles)
    facts["has_path_rules"] = conventions.get("has_path_rules", False)
    _add_catalog(facts, entries, offer.instructions, session.permission_level)
    warnings = [*conventions["problems"], *extension.warnings, *unusable, *offer.problems]
    return Findings(facts, extension.prompt, warnings)


def narrowed_briefing(
    parent: Session,
    briefing: Briefing,
    survey: Survey,
    level: str,
    allows: Callable[[str], bool],
    opening: list[str],
    facts: BriefingFacts,
) -> Briefing:
    """Brief a subagent, with those of its parent's tools that `allows` and its `level` leave it."""
    agent, known = Audience(is_main=False, may_write=level != Permission.READ_ONLY), built_in_tools()
    tools = [
        spec
        for spec in briefing.tools
        if (name := spec["name"]) in known.keys() - {SEARCH_TOOL, CALL_TOOL}
        and known[name].offered(agent)
        and allows(name)
    ]
    entries = [
        entry
        for entry in _catalog_of(briefing, survey)
        if entry["kind"] == "skill" or (entry["kind"] == "tool" and allows(entry["name"]))
    ]
    facts["has_path_rules"] = briefing.facts.get("has_path_rules", False)
    _add_catalog(facts, entries, briefing.facts.get("mcp_instructions", {}), level)
    catalog = facts["catalog"]
    direct = catalog_lists.direct_tools(catalog, facts["mcp"])
    if len(direct) < sum(entry["kind"] == "tool" for entry in catalog):
        tools += [known[CALL_TOOL].spec, known[SEARCH_TOOL].spec]
    elif catalog_lists.skills_need_search(catalog):
        tools.append(known[SEARCH_TOOL].spec)
    return _assemble(parent, level, opening, survey, tools + direct, facts)


def _add_catalog(
    facts: BriefingFacts, entries: list[CatalogEntry], advice: dict[str, str], level: str
) -> None:
    """Keep the entries that an agent at this level may use, and the advice of the servers that it uses."""
    sources, may_write = facts["mcp"], level != Permission.READ_ONLY
    catalog = [e for e in entries if e["kind"] != "tool" or may_write or sources[e["name"]]["read_only"]]
    servers = {sources[entry["name"]]["server"] for entry in catalog if entry["kind"] == "tool"}
    facts["catalog"] = catalog
    facts["mcp_instructions"] = {name: text for name, text in advice.items() if text and name in servers}


def _catalog_of(briefing: Briefing, survey: Survey) -> list[CatalogEntry]:
    if "catalog" in briefing.facts:
        return briefing.facts["catalog"]
    # Release 0.1.0 stored none.
    tools = [
        catalog_lists.tool_entry(spec) for spec in briefing.tools if spec["name"] in briefing.facts["mcp"]
    ]
    return [*map(catalog_lists.skill_entry, survey["conventions"]["skills"]), *tools]


def _assemble(
    session: Session,
    level: str,
    opening: list[str],
    survey: Survey,
    tools: list[ToolSpec],
    facts: BriefingFacts,
) -> Briefing:
    told = topics.setup_topics(facts, tools, survey["conventions"]["instructions"])
    told |= topics.permission_topic(session, level, facts)
    facts["told"] = topics.fingerprints(told)
    sections = [*opening, *told.values(), prompts.workspace_text(survey)]
    return new_briefing("\n\n".join(filter(None, sections)), tools, facts)
