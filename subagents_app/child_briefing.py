"""Makes the briefing of a subagent from its parent's and its role. A role can only narrow."""

from functools import partial

from sessions_app.actions.briefings import new_briefing
from sessions_app.agent.briefing import narrowed_briefing
from sessions_app.agent.catalog_lists import CALL_TOOL, SEARCH_TOOL
from sessions_app.agent.prompts import HOW_TO_WORK
from sessions_app.agent.setup_files import parse_for
from sessions_app.agent.tool_use import ToolContext
from sessions_app.models import Briefing, Permission
from sessions_app.models.formats import BriefingFacts
from sessions_app.workspace.types.survey import Survey

from . import prompts
from .roles.loading import allows
from .roles.parsing import RoleDefinition


async def child_briefing(
    context: ToolContext, role: RoleDefinition, survey: Survey, level: str, isolated: bool
) -> Briefing:
    parent, briefing = context.session, context.briefing
    facts = BriefingFacts(
        survey={"has_sandbox": survey["has_sandbox"]},
        mcp=briefing.facts["mcp"],
        max_turns=role["max_turns"],
        asks=parent.permission_level == Permission.ASK,  # a read-only role still asks before commands
    )
    if isolated and not survey["has_sandbox"]:
        survey = survey | {"root": prompts.COPY_ROOT}
    opening = [prompts.FOR_CHILDREN, HOW_TO_WORK, *prompts.for_child(role, isolated)]
    return await parse_for(
        parent, narrowed_briefing, parent, briefing, survey, level, partial(allows, role), opening, facts
    )


def forked_briefing(parent: Briefing, own: Briefing) -> Briefing:
    """Give a fork its parent's prompt and tools, so that it shares that cache, and its own rights."""
    facts = own.facts.copy()
    facts["usable"] = [*(spec["name"] for spec in own.tools), SEARCH_TOOL, CALL_TOOL]
    facts["usable"] += [entry["name"] for entry in facts["catalog"] if entry["kind"] == "tool"]
    facts["told"] = parent.facts.get("told", {})
    return new_briefing(parent.system, parent.tools, facts)
