"""Turns a role's name into a child's briefing, permission level and model. A role can only narrow."""

from typing import NamedTuple, cast

from django.contrib.auth.models import User

from sessions_app.actions.briefings import warn
from sessions_app.agent.answers import SCHEMA_SECONDS
from sessions_app.agent.catalog_lists import SEARCH_TOOL
from sessions_app.agent.setup_files import SetupReader, parse_for
from sessions_app.agent.tool_use import ToolContext
from sessions_app.common import json_schemas
from sessions_app.common.errors import Rejected, ToolError
from sessions_app.common.helper_processes import TooCostly, run_in_helper
from sessions_app.models import Permission, Session
from sessions_app.models.formats import AnswerRules
from sessions_app.resources import catalog
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.survey import Survey

from . import prompts
from .actions.starting import ChildSetup
from .child_briefing import child_briefing, forked_briefing
from .roles.loading import find_role, roles_for
from .roles.parsing import RoleDefinition
from .tools.shared_arguments import NewChild

MOST_ROLES_NAMED = 30
FORKED = "[Retinue] You have been forked from the main agent above, and are no longer it. Your task follows."


class ChildOptions(NamedTuple):
    """What a parent chooses for a child, apart from its task and title."""

    agent_type: str
    isolation: str | None = None
    hold: bool = False
    check: str = ""
    result_schema: str = ""
    context: str = "none"
    model: str = ""
    effort: str = ""

    @classmethod
    def of(cls, asked: NewChild) -> "ChildOptions":
        return cls._make(getattr(asked, name) for name in cls._fields)


async def set_up(
    context: ToolContext, wanted: set[ChildOptions], key: str
) -> dict[ChildOptions, ChildSetup | ToolError]:
    """Give each choice its set-up, or the reason why it has none. `key` names any survey that it needs."""
    facts = context.briefing.facts
    roles, survey = facts["roles"], cast(Survey, facts["survey"])
    if any(isinstance(_role_for(roles, survey, options), ToolError) for options in wanted):
        # The workspace may have gained the role, or become a repository, since the briefing.
        try:
            fresh = await SetupReader(context.services, context.session, context.workspace).survey(
                f"{key}-survey"
            )
        except WorkspaceError as error:
            return dict.fromkeys(wanted, ToolError(str(error)))
        roles, problems = await parse_for(context.session, roles_for, fresh)
        survey = survey | {"is_git": fresh["is_git"]}
        context.journal.defer(warn, problems)
    setups: dict[ChildOptions, ChildSetup | ToolError] = {}
    for options in wanted:
        role = _role_for(roles, survey, options)
        try:
            setups[options] = (
                role if isinstance(role, ToolError) else await _setup(context, role, survey, options)
            )
        except ToolError as error:
            setups[options] = error
    return setups


def _role_for(
    roles: dict[str, RoleDefinition], survey: Survey, options: ChildOptions
) -> RoleDefinition | ToolError:
    role = find_role(roles, options.agent_type)
    if role is None:
        names = ", ".join(list(roles)[:MOST_ROLES_NAMED])
        more = f", or find another with {SEARCH_TOOL}" if len(roles) > MOST_ROLES_NAMED else ""
        return ToolError(f"There is no role {options.agent_type[:100]!r}. Use one of: {names}{more}.")
    if _is_isolated(role, options) and not survey["is_git"]:
        return ToolError(
            "Worktree isolation needs a git repository. Start it without, and in a role without."
        )
    return role


def _is_isolated(role: RoleDefinition, options: ChildOptions) -> bool:
    return "worktree" in (options.isolation, role["isolation"])


async def _setup(
    context: ToolContext, role: RoleDefinition, survey: Survey, options: ChildOptions
) -> ChildSetup:
    parent, isolated = context.session, _is_isolated(role, options)
    level = Permission.READ_ONLY.value if role["read_only"] else parent.permission_level
    briefing, introduction = await child_briefing(context, role, survey, level, isolated), ""
    if options.context == "fork":
        briefing = forked_briefing(context.briefing, briefing)
        introduction = "\n\n".join([FORKED, prompts.FOR_CHILDREN, *prompts.for_child(role, isolated)])
    model = await _model(context, role, options.model)
    effort = options.effort or role.get("effort") or (parent.effort if model == parent.model else "")
    rules = await _answer_rules(parent, options, isolated)
    return ChildSetup(role["name"], briefing, level, model, isolated, effort, rules, introduction)


async def _model(context: ToolContext, role: RoleDefinition, asked: str) -> str:
    """The model that was asked for, else the role's if this user may use that, else the parent's."""
    parent, wanted = context.session, asked or role["model"]
    if wanted in ("", parent.model):
        return parent.model
    refusal = await context.services.shared(_why_unusable, parent.user_id, wanted)
    if refusal and asked:
        raise ToolError(refusal)
    return parent.model if refusal else wanted


def _why_unusable(user_id: int, model: str) -> str:
    try:
        catalog.require_usable(model, User.objects.filter(pk=user_id, is_staff=True).exists())
    except Rejected as error:
        return str(error)
    return ""


async def _answer_rules(parent: Session, options: ChildOptions, isolated: bool) -> AnswerRules:
    rules = AnswerRules()
    if options.hold:
        if not isolated:
            raise ToolError(
                'hold needs isolation: "worktree", as other changes are in the workspace at once.'
            )
        rules["hold"] = True
    if options.check.strip():
        rules["check"] = options.check
    if schema := options.result_schema:
        await require_valid_schema(parent.user_id, schema)
        rules["result_schema"] = schema
    return rules


async def require_valid_schema(user_id: int, schema: str) -> None:
    try:
        fault = await run_in_helper(user_id, SCHEMA_SECONDS, json_schemas.schema_fault, schema)
    except TooCostly as error:
        fault = str(error)
    if fault:
        raise ToolError(f"result_schema is not a usable JSON Schema: {fault}")
