"""Turns a role's name into a child's briefing, permission level and model. A role can only narrow."""

from typing import NamedTuple, cast

from sessions_app.actions.briefings import new_briefing, warn
from sessions_app.agent.offered_tools import offered_to
from sessions_app.agent.prompts import system_prompt
from sessions_app.agent.tool_use import ToolContext
from sessions_app.common.errors import ToolError
from sessions_app.models import Permission
from sessions_app.models.formats import BriefingFacts
from sessions_app.resources import catalog
from sessions_app.tooling.tool import Audience
from sessions_app.workspace.operations import surveying
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.survey import Survey

from . import prompts
from .actions.starting import ChildSetup
from .roles.loading import allows, find_role, roles_for
from .roles.parsing import Role


class ChildOptions(NamedTuple):
    """What a parent chooses for a child, apart from its task and title."""

    agent_type: str
    isolation: str | None = None


async def set_up(
    context: ToolContext, wanted: set[ChildOptions], key: str
) -> dict[ChildOptions, ChildSetup | ToolError]:
    """Give each choice its set-up, or the reason why it has none. `key` names any survey that it needs."""
    facts = context.briefing.facts
    roles, survey = facts["roles"], cast(Survey, facts["survey"])
    if any(isinstance(_role_for(roles, survey, options), ToolError) for options in wanted):
        # The workspace may have gained the role, or become a repository, since the briefing.
        try:
            fresh = await context.workspace.perform(f"{key}-survey", surveying.survey)
        except WorkspaceError as error:
            return dict.fromkeys(wanted, ToolError(str(error)))
        roles, problems = await context.services.reader.run(roles_for, fresh)
        survey = survey | {"is_git": fresh["is_git"]}
        context.journal.defer(warn, problems)
    setups: dict[ChildOptions, ChildSetup | ToolError] = {}
    for options in wanted:
        role = _role_for(roles, survey, options)
        setups[options] = (
            role if isinstance(role, ToolError) else await _setup(context, role, survey, options)
        )
    return setups


def _role_for(roles: dict[str, Role], survey: Survey, options: ChildOptions) -> Role | ToolError:
    role = find_role(roles, options.agent_type)
    if role is None:
        return ToolError(f"There is no role {options.agent_type[:100]!r}. Use one of: {', '.join(roles)}.")
    if _is_isolated(role, options) and not survey["is_git"]:
        return ToolError(
            "Worktree isolation needs a git repository. Start it without, and in a role without."
        )
    return role


def _is_isolated(role: Role, options: ChildOptions) -> bool:
    return "worktree" in (options.isolation, role["isolation"])


async def _setup(context: ToolContext, role: Role, survey: Survey, options: ChildOptions) -> ChildSetup:
    parent, mcp, isolated = context.session, context.briefing.facts["mcp"], _is_isolated(role, options)
    level = Permission.READ_ONLY.value if role["read_only"] else parent.permission_level
    child = Audience(is_main=False, may_write=level != Permission.READ_ONLY)
    tools = [spec for spec in offered_to(child, context.briefing.tools, mcp) if allows(role, spec["name"])]
    system = system_prompt(prompts.FOR_CHILDREN, survey, level, *prompts.for_child(role, isolated))
    facts = BriefingFacts(
        survey={"has_sandbox": survey["has_sandbox"]},
        mcp=mcp,
        max_turns=role["max_turns"],
        asks=parent.permission_level == Permission.ASK,  # a read-only role still asks before commands
    )
    own_model = bool(role["model"]) and await context.services.shared(catalog.is_configured, role["model"])
    model = role["model"] if own_model else parent.model
    return ChildSetup(role["name"], new_briefing(system, tools, facts), level, model, isolated)
