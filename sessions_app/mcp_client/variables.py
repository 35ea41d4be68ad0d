"""Fills in ${NAME} and ${NAME:-default} in a server's entry, from this process's environment."""

import os
import re
from typing import Any

from sessions_app.common.strings import Json

FILLED_KEYS = ("command", "args", "env", "cwd", "url", "headers")

# The second form is opencode's.
_PLACEHOLDER = re.compile(r"\$\{([A-Za-z_][^${}]*)\}|\{((?:env|file):[^${}]*)\}")
_VARIABLE = re.compile(r"(?:env:)?([A-Za-z_]\w*)(?::-(.*))?", re.ASCII | re.DOTALL)


def filled(entry: Json) -> tuple[Json, list[str]]:
    """The entry with its placeholders replaced, and the values that the environment gave.

    Raises ValueError for a placeholder that has no value.
    """
    own = entry["env"] if isinstance(entry.get("env"), dict) else {}
    literal = {
        name: text for name, text in own.items() if isinstance(text, str) and not _PLACEHOLDER.search(text)
    }
    variables, used = dict(os.environ) | literal, []

    def value_of(match: re.Match[str]) -> str:
        if not (variable := _VARIABLE.fullmatch(match[1] or match[2])):
            raise ValueError(f"only an editor can fill in {match[0][:80]}; write the value itself")
        name, default = variable.groups()
        if value := variables.get(name):
            used.append(value)
        elif default is None:
            raise ValueError(
                f"{name} is not set in the server's environment; set it, or write the value itself"
            )
        return value or default

    def fill(value: Any) -> Any:
        return _PLACEHOLDER.sub(value_of, value) if isinstance(value, str) else value

    def fill_inside(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: fill(item) for name, item in value.items()}
        return list(map(fill, value)) if isinstance(value, list) else fill(value)

    return entry | {key: fill_inside(entry[key]) for key in FILLED_KEYS if key in entry}, used
