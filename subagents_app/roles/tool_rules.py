"""What the tool settings of Claude Code and opencode mean for Retinue's tools.

A role can only narrow, so a rule that Retinue cannot enforce never turns into a plain grant.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from sessions_app.agent.catalog_lists import CALL_TOOL, SEARCH_TOOL
from sessions_app.agent.registry import own_tools
from sessions_app.mcp_client.names import fitted, without_digest
from sessions_app.tooling.tool import Audience, Kind
from sessions_app.workspace.conventions.frontmatter import FrontMatterError

# "partly": only for some commands or paths, or only after asking.
Effect = Literal["allow", "deny", "partly"]
Rule = tuple[str, Effect]
MAX_RULES = 500

# The built-in tools that a role may be given or denied by name.
_TOOLS = [
    tool
    for tool in own_tools().values()
    if tool.offered(Audience(is_main=False, may_write=True))
    and not tool.granted_with
    and tool.name not in (SEARCH_TOOL, CALL_TOOL)  # an agent has these if its other tools need them
]
ROLE_TOOLS = tuple(tool.name for tool in _TOOLS)
_WRITERS = tuple(tool.name for tool in _TOOLS if tool.kind is Kind.WRITE)
_NAMES = {name: tool.name for tool in _TOOLS for name in tool.role_names}
# Other agents' tools that one of ours can stand in for. Granting one grants ours, but denying one does not.
_LESSER_NAMES = {"ls": "glob", "list": "glob"} | dict.fromkeys(
    ("multiedit", "patch", "apply_patch"), "edit_file"
)
_EFFECTS: dict[str, Effect] = {
    **dict.fromkeys(("allow", "true", "yes", "on"), "allow"),
    **dict.fromkeys(("deny", "false", "no", "off"), "deny"),
    "ask": "partly",
}
_EVERYTHING = ("*", "**", "**/*", ":*")
_LISTED = re.compile(r"""([^\s,;()"'`]+)(?:\s*\(([^()]*)\)|\s*(\())?""")


@dataclass(frozen=True, slots=True)
class RoleRights:
    tools: list[str] | None
    disallowed: list[str]
    read_only: bool
    withheld: list[str]  # for want of a way to enforce their rules


def matches(patterns: Iterable[str], tool_name: str) -> bool:
    name = tool_name.lower()
    spellings = {name}
    if name.startswith("mcp__"):
        plain = without_digest(name)
        # `mcp__server` stands for all of its tools, and opencode writes `server_tool`.
        spellings |= {plain, plain[5:].replace("__", "_", 1)}
        spellings |= {name[: end.start()] for end in re.finditer("__", name) if end.start() > 4}
    return any(fnmatchcase(spelling, pattern.lower()) for pattern in patterns for spelling in spellings)


def grant(fields: dict[str, Any]) -> RoleRights:
    tools = fields.get("tools", fields.get("allowedtools"))
    listed = tools is not None and not isinstance(tools, dict)
    # Each list is ordered, and its last matching rule wins. The strictest list decides.
    allowed = [("*", "deny"), *_grants(tools)] if listed else _switches(tools or {})
    denied = _denials(fields.get("disallowedtools", []))
    permitted = [rule for key in ("permission", "permissions") for rule in _permissions(fields.get(key, {}))]
    lists: list[list[Any]] = [allowed, denied, permitted]
    if sum(map(len, lists)) > MAX_RULES:
        raise FrontMatterError(f"it has more than {MAX_RULES} rules for tools")

    effects = {tool: {_effect(rules, tool) for rules in lists} for tool in ROLE_TOOLS}
    granted = [tool for tool in ROLE_TOOLS if effects[tool] == {"allow"}]
    withheld = [tool for tool in ROLE_TOOLS if tool not in granted and "deny" not in effects[tool]]
    # A shell would undo the denial of both writing tools. Leaving them off a list is no denial.
    denying = lists[1:] if listed else lists
    read_only = all(any(_denies_by_name(rules, tool) for rules in denying) for tool in _WRITERS)
    if "shell" in withheld and "read_file" in granted and not set(_WRITERS) & set(granted):
        # A shell that cannot write can do no more than this role's other tools.
        withheld.remove("shell")
        granted.append("shell")
        read_only = True

    allow_list, disallowed = _other_tools(lists)
    if allow_list is None:
        lost = [tool for tool in ROLE_TOOLS if tool not in granted]
        return RoleRights(None, lost + disallowed, read_only, withheld)
    return RoleRights(granted + allow_list, disallowed, read_only, withheld)


def _effect(rules: list[Rule], tool: str) -> Effect:
    return next((effect for pattern, effect in reversed(rules) if matches([pattern], tool)), "allow")


def _denies_by_name(rules: list[Rule], tool: str) -> bool:
    return _effect(rules, tool) != "allow" and _effect([r for r in rules if r[0] != "*"], tool) != "allow"


def _other_tools(lists: list[list[Rule]]) -> tuple[list[str] | None, list[str]]:
    """The patterns that allow, and that deny, tools beyond the workspace's."""
    allow_list: list[str] | None = None
    disallowed: list[str] = []
    for rules in lists:
        start = max((i for i, (pattern, _) in enumerate(rules) if pattern == "*"), default=0)
        # The names of tools that Retinue lacks, such as WebFetch, have no _ or wildcard.
        others = {
            pattern: effect
            for pattern, effect in rules[start:]
            if pattern not in ("*", *ROLE_TOOLS) and re.search(r"[_*?\[]", pattern)
        }
        disallowed += [pattern for pattern, effect in others.items() if effect != "allow"]
        if rules and rules[start][0] == "*" and rules[start][1] != "allow":
            named = [pattern for pattern, effect in others.items() if effect == "allow"]
            allow_list = named if allow_list is None else sorted(set(named) & set(allow_list))
    return allow_list, disallowed


def _our_name(name: str) -> str:
    lower = name.lower()
    if known := _NAMES.get(lower) or _LESSER_NAMES.get(lower):
        return known
    if re.search(r"[*?\[]", name):
        return re.sub(r"[^\w*?\[\]!-]", "_", name, flags=re.ASCII)
    if lower in ROLE_TOOLS or "_" not in name:
        return lower
    return fitted(name)


def _listed(key: str, value: Any) -> list[tuple[str, bool]]:
    """Each tool in a string or a list, and whether it is named whole, unlike `Bash(git diff:*)`."""
    items = [value] if isinstance(value, str) else value
    if not all(isinstance(item, str) for item in items):
        raise FrontMatterError(f"`{key}` must hold only the names of tools")
    found = _LISTED.findall(",".join(item.strip().removeprefix("[") for item in items))
    if any(name.endswith(":") for name, _, _ in found):
        raise FrontMatterError(f"`{key}` is neither a list of tools nor a valid map")
    return [
        (
            _our_name(name if "[" in name else name.rstrip("].")),
            not unclosed and scope.strip() in ("", *_EVERYTHING),
        )
        for name, scope, unclosed in found
    ]


def _grants(value: Any) -> list[Rule]:
    # Whole grants go last, as `Bash, Bash(git:*)` grants the whole shell.
    return [
        ("*" if name in ("all", "inherit") else name, "allow" if whole else "partly")
        for name, whole in sorted(_listed("tools", value), key=lambda item: item[1])
    ]


def _denials(value: Any) -> list[Rule]:
    if isinstance(value, dict):
        raise FrontMatterError("`disallowedTools` must be a list of tools, not a map")
    listed = sorted(_listed("disallowedTools", value), key=lambda item: item[1])
    return [(name, "deny" if whole else "partly") for name, whole in listed]


def _switches(tools: dict[str, Any]) -> list[Rule]:
    """opencode's `tools` map, in which a tool that is not named stays on."""
    rules = []
    for name, value in tools.items():
        effect = _word("tools", value)
        if effect == "allow" or name.lower() not in _LESSER_NAMES:
            rules.append((_our_name(name), effect))
    # One permission governs both writing tools there, so the one not named follows the other.
    named = {name: effect for name, effect in rules if name in _WRITERS}
    if len(named) == 1:
        rules += [(name, effect) for name in _WRITERS for effect in named.values()]
    return rules


def _permissions(value: Any) -> list[Rule]:
    """opencode's permissions: one word, a map by tool, or a list of action, resource and effect."""
    if isinstance(value, str):
        return [("*", _word("permission", value))]
    if isinstance(value, dict):
        value = [
            {"action": action, "resource": resource, "effect": effect}
            for action, scopes in value.items()
            for resource, effect in (scopes.items() if isinstance(scopes, dict) else [("*", scopes)])
        ]
    rules: list[Rule] = []
    current: dict[str, Effect] = {}
    for item in value:
        if not isinstance(item, dict) or not isinstance(item.get("action"), str):
            raise FrontMatterError("each rule in `permissions` needs an action, a resource and an effect")
        action, effect = item["action"].lower(), _word("permission", item.get("effect"))
        if action in _LESSER_NAMES:
            continue
        for name in _WRITERS if action == "edit" else [_our_name(item["action"])]:
            before = current.get(name, current.get("*", "allow"))
            whole = item.get("resource", "*") in _EVERYTHING
            if name == "*" and (whole or effect != "allow"):
                current.clear()
            elif name == "*":
                continue
            current[name] = effect if whole or effect == before else "partly"
            rules.append((name, current[name]))
    return rules


def _word(key: str, value: Any) -> Effect:
    if not isinstance(value, str) or value.lower() not in _EFFECTS:
        words = "true or false" if key == "tools" else "allow, ask or deny"
        raise FrontMatterError(f"`{key}` holds {str(value)[:40]!r} where it needs {words}")
    return _EFFECTS[value.lower()]
