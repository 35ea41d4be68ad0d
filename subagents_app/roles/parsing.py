"""One role file, in Claude Code's or opencode's format, turned into a role."""

import re
from pathlib import PurePosixPath
from typing import Any, Literal, NotRequired, TypedDict

from sessions_app.common.strings import storable
from sessions_app.workspace.conventions import frontmatter
from sessions_app.workspace.conventions.frontmatter import FrontMatterError
from subagents_app.roles.tool_rules import grant

MAX_NAME_CHARS = 100
MAX_DESCRIPTION_CHARS = 4000

_TURN_KEYS = ("maxturns", "steps", "maxsteps")
_KEYS = {
    *(
        "name",
        "description",
        "model",
        "effort",
        "reasoningeffort",
        "isolation",
        "permissionmode",
        "disable",
        "disabled",
    ),
    *("tools", "allowedtools", "disallowedtools", "permission", "permissions"),
    *_TURN_KEYS,
}


class RoleDefinition(TypedDict):
    name: str
    description: str
    prompt: str
    tools: list[str] | None  # names and patterns; None: all that the parent has
    disallowed_tools: list[str]
    model: str  # empty: the parent's
    effort: NotRequired[str]  # empty or absent: the parent's
    max_turns: int | None
    isolation: Literal["", "worktree"]
    read_only: bool


def parse_role(path: str, text: str) -> tuple[RoleDefinition | None, str]:
    """Read a role, or None if its file is unusable or disabled, and any warning for its user."""
    try:
        return _parse(path, text)
    except FrontMatterError as error:
        return None, storable(f"{path}: skipped: {error}")


def _parse(path: str, text: str) -> tuple[RoleDefinition | None, str]:
    fields, body = frontmatter.parse(text, _KEYS)
    if (_text(fields, "disable") or _text(fields, "disabled")).lower() in ("true", "yes", "on"):
        return None, ""
    name = _text(fields, "name") or PurePosixPath(path).stem
    if not 0 < len(name) <= MAX_NAME_CHARS or not name.isprintable():
        raise FrontMatterError(f"`name` must be one line of at most {MAX_NAME_CHARS} characters")
    # Claude Code's generator writes line breaks as \n in unquoted descriptions.
    description = _text(fields, "description").replace("\\n", " ") or body.partition("\n")[0].lstrip("# ")
    if not description:
        raise FrontMatterError("it has neither a description nor a prompt")
    isolation = _text(fields, "isolation").lower()
    if isolation not in ("", "none", "false", "worktree"):
        raise FrontMatterError(f"`isolation` must be worktree or none, not {isolation[:40]!r}")
    model, granted = _text(fields, "model"), grant(fields)
    role = RoleDefinition(
        name=name,
        description=storable(frontmatter.one_line(description, MAX_DESCRIPTION_CHARS)),
        prompt=storable(body),
        tools=granted.tools,
        disallowed_tools=granted.disallowed,
        model="" if model.lower() == "inherit" else model,
        effort=_effort(fields),
        max_turns=_max_turns(fields),
        isolation="worktree" if isolation == "worktree" else "",
        read_only=granted.read_only or _text(fields, "permissionmode").lower() == "plan",
    )
    if granted.withheld:
        return role, (
            f"{path}: loaded without {', '.join(granted.withheld)}: a role cannot limit a tool to some "
            "commands or paths, or make it ask. Allow the tool whole to give it back"
        )
    if granted.tools == [] and fields.get("tools") and not isinstance(fields["tools"], dict):
        return role, f"{path}: loaded with no tools: `tools` leaves it none that Retinue has"
    return role, ""


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise FrontMatterError(f"`{key}` must be one value, not a list or a map")
    return storable(value.strip())


def _effort(fields: dict[str, Any]) -> str:
    effort = (_text(fields, "effort") or _text(fields, "reasoningeffort")).lower()
    if not re.fullmatch(r"[a-z0-9_-]{0,20}", effort):
        raise FrontMatterError(f"`effort` must be one word, such as low, medium or high, not {effort[:40]!r}")
    return "" if effort == "inherit" else effort


def _max_turns(fields: dict[str, Any]) -> int | None:
    for key in _TURN_KEYS:
        if value := _text(fields, key):
            number = re.fullmatch(r"0*([1-9][0-9]{0,8})(?:\.0+)?", value)
            if not number:
                label = "maxTurns" if key == "maxturns" else key
                raise FrontMatterError(f"`{label}` must be a whole number above 0, not {value[:40]!r}")
            return int(number[1])
    return None
