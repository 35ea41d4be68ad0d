"""Turns a role's name into a child's briefing, permission level and model. A role can only narrow."""

from django.conf import settings

from sessions_app.actions.briefings import new_briefing, warn
from sessions_app.agent.briefing import usable
from sessions_app.agent.prompts import system_prompt
from sessions_app.agent.run import Run
from sessions_app.agent.tools import Call
from sessions_app.common.errors import ToolError
from sessions_app.models import Permission
from sessions_app.resources import catalog
from sessions_app.workspace.conventions.gathering import read_role_files
from sessions_app.workspace.tools.arguments import TOOLS
from sessions_app.workspace.types import Survey, WorkspaceError
from subagents_app.actions.starting import Casting
from subagents_app.roles.loading import Role, allows, find_role, load_roles

from . import prompts

Wish = tuple[str, str | None]  # a role's name, and the isolation asked for


def roles_for(survey: Survey) -> tuple[dict[str, Role], list[str]]:
    shared, unreadable = read_role_files(settings.HOME / "agents")
    roles, problems = load_roles(shared, survey["conventions"]["role_files"])
    return roles, [*unreadable, *problems]


def wish_of(call: Call) -> Wish:
    return call.arguments.agent_type, getattr(call.arguments, "isolation", None)


async def cast(run: Run, calls: list[Call]) -> dict[Wish, Casting | ToolError]:
    wishes = {wish_of(call) for call in calls if "task_id" not in run.call_progress.get(call.id, ())}
    roles, survey = run.briefing.facts["roles"], run.briefing.facts["survey"]
    if any(isinstance(_role_for(roles, survey, wish), ToolError) for wish in wishes):
        # The workspace may have gained the role, or become a repository, since the briefing.
        try:
            fresh = await run.place.survey(f"{run.session.uid}-{run.round}-survey")
        except WorkspaceError as error:
            return dict.fromkeys(wishes, ToolError(str(error)))
        roles, problems = await run.services.reader.run(roles_for, fresh)
        survey = survey | {"is_git": fresh["is_git"]}
        run.journal.defer(warn, problems)
    castings: dict[Wish, Casting | ToolError] = {}
    for wish in wishes:
        role = _role_for(roles, survey, wish)
        castings[wish] = role if isinstance(role, ToolError) else await _casting(run, role, survey, wish)
    return castings


def _role_for(roles: dict[str, Role], survey: Survey, wish: Wish) -> Role | ToolError:
    role = find_role(roles, wish[0])
    if role is None:
        return ToolError(f"There is no role {wish[0][:100]!r}. Use one of: {', '.join(roles)}.")
    if _is_isolated(role, wish) and not survey["is_git"]:
        return ToolError(
            "Worktree isolation needs a git repository. Start it without, and in a role without."
        )
    return role


def _is_isolated(role: Role, wish: Wish) -> bool:
    return "worktree" in (wish[1], role["isolation"])


async def _casting(run: Run, role: Role, survey: Survey, wish: Wish) -> Casting:
    parent, mcp, isolated = run.session, run.briefing.facts["mcp"], _is_isolated(role, wish)
    level = Permission.READ_ONLY.value if role["read_only"] else parent.permission_level
    inherited = [spec for spec in run.briefing.tools if spec["name"] in TOOLS or spec["name"] in mcp]
    tools = usable((spec for spec in inherited if allows(role, spec["name"])), mcp, level)
    system = system_prompt(prompts.FOR_CHILDREN, survey, level, *prompts.for_child(role, isolated))
    facts = {"survey": {"has_sandbox": survey["has_sandbox"]}, "mcp": mcp, "max_turns": role["max_turns"]}
    facts["asks"] = parent.permission_level == Permission.ASK  # a read-only role still asks before commands
    own_model = bool(role["model"]) and await run.services.shared(catalog.is_configured, role["model"])
    model = role["model"] if own_model else parent.model
    return Casting(role["name"], new_briefing(system, tools, facts), level, model, isolated)
