"""The roles that a subagent can take: the built-in ones, and those from role files."""

from django.conf import settings

from sessions_app.agent.registry import own_tools
from sessions_app.workspace.conventions.cpu_allowance import OUT_OF_TIME, CpuAllowance
from sessions_app.workspace.conventions.gathering import read_role_files
from sessions_app.workspace.types.survey import Survey
from subagents_app.roles.parsing import RoleDefinition, parse_role
from subagents_app.roles.tool_rules import matches


def _built_in(name: str, description: str, prompt: str, read_only: bool = False) -> RoleDefinition:
    return RoleDefinition(
        name=name,
        description=description,
        prompt=prompt,
        tools=None,
        disallowed_tools=[],
        model="",
        max_turns=None,
        isolation="",
        read_only=read_only,
    )


BUILT_IN: dict[str, RoleDefinition] = {
    role["name"]: role
    for role in (
        _built_in(
            "default",
            "Any self-contained task.",
            "Carry the task through to its end. Where it leaves something open, choose what best serves "
            "its purpose, and say what you chose. Report the outcome first, then what you checked and "
            "anything left undone.",
        ),
        _built_in(
            "explorer",
            "Read-only: finds and explains code.",
            "Answer the question from the code, changing nothing. Search widely with glob and grep, "
            "trying other names for the same thing, then read only what matters. Stop once you can "
            "answer. Give the answer first, with a path and line for each claim. Keep what you read "
            "apart from what you infer, and say where you looked for anything that you did not find.",
            read_only=True,
        ),
        _built_in(
            "reviewer",
            "Read-only: reviews code for faults.",
            "Review the code that the task names, changing nothing. Read its callers and tests too. Look "
            "for wrong results, lost data, security faults and untested behaviour, and confirm each "
            "against the code before you report it. List findings from most to least serious, each with "
            "its path and line, the case that triggers it and a fix. Leave out matters of taste. If you "
            "find nothing, say so, and say what you covered.",
            read_only=True,
        ),
        _built_in(
            "worker",
            "Makes one well-defined change, and tests it.",
            "Make the change that the task describes, in the style of the code around it. Other agents "
            "may be editing this workspace: keep to the files that your task needs, and never undo "
            "changes that you did not make. Run the tests that cover your change. Report the files that "
            "you changed, what you ran and its result, and anything that is unfinished or still fails.",
        ),
    )
}


def roles_for(survey: Survey) -> tuple[dict[str, RoleDefinition], list[str]]:
    """Load the built-in roles, the server's and the workspace's, and name the problems. This blocks."""
    shared, unreadable = read_role_files(settings.HOME / "agents")
    roles, problems = load_roles(shared, survey["conventions"]["role_files"])
    return roles, [*unreadable, *problems]


def load_roles(*sources: dict[str, str]) -> tuple[dict[str, RoleDefinition], list[str]]:
    """Parse roles, and name the problems. Each source holds texts by path, and overrides those before it."""
    roles, problems, allowance = dict(BUILT_IN), [], CpuAllowance()
    for source in sources:
        paths: dict[str, str] = {}
        for path, text in source.items():
            if allowance.is_spent:
                problems.append(f"{path}: {OUT_OF_TIME}")
                break
            role, problem = parse_role(path, text)
            if problem:
                problems.append(problem)
            if role is None:
                continue
            key = role["name"].casefold()
            first = paths.setdefault(key, path)
            if first != path:
                if source[first] != text:
                    problems.append(f"{path}: skipped: {first} already defines the role {role['name']}")
                continue
            if key in BUILT_IN:
                role = {**role, "name": key, "read_only": role["read_only"] or BUILT_IN[key]["read_only"]}
            roles[key] = role
    return {role["name"]: role for role in roles.values()}, problems


def find_role(roles: dict[str, RoleDefinition], name: str) -> RoleDefinition | None:
    wanted = name.strip().casefold()
    return roles.get(name) or next((role for key, role in roles.items() if key.casefold() == wanted), None)


def allows(role: RoleDefinition, tool_name: str) -> bool:
    """Whether the role's lists admit a tool. `read_only` is enforced by the permission level."""
    if tool := own_tools().get(tool_name):
        tool_name = tool.granted_with or tool_name
    if role["disallowed_tools"] and matches(role["disallowed_tools"], tool_name):
        return False
    return role["tools"] is None or matches(role["tools"], tool_name)
