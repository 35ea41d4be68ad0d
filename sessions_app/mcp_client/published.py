"""Finds the servers in MCP configurations as vendors publish them for Claude Code, VS Code and others."""

import json
import re
from typing import Any

from sessions_app.common.strings import Json

MAX_CONFIG_CHARS = 1_000_000
WRAPPERS = ("mcpServers", "servers", "context_servers", "mcp")
OTHER_SPELLINGS = {"serverUrl": "url", "httpUrl": "url", "environment": "env", "transport": "type"}

# Each matches strings too, so that nothing inside one is taken for a comment or a comma.
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//.*|^[ \t]*```.*|/\*[\s\S]*?(?:\*/|\Z)", re.MULTILINE)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[\]}}])")


def entries_in(text: str) -> dict[str, Any]:
    """Each server's entry by name. Raises ValueError, whose message quotes no value."""
    document = _load(text)
    while isinstance(document, dict) and (
        wrapper := next((key for key in WRAPPERS if _wraps(document, key)), "")
    ):
        document = document[wrapper]
    if not isinstance(document, dict) or _is_entry(document):
        raise ValueError('Expected servers by name, as in {"mcpServers": {"NAME": {...}}}.')
    return {name: _in_our_spelling(entry) for name, entry in document.items() if name != "$schema"}


def _load(text: str) -> Any:
    if len(text) > MAX_CONFIG_CHARS:
        raise ValueError(f"The configuration is longer than {MAX_CONFIG_CHARS:,} characters.")
    # Blanks take the place of what is dropped, so that an error's line and column stay right.
    text = _COMMENT.sub(_blank_unless_string, text.replace("\r\n", "\n"))
    if text.lstrip().startswith('"'):  # a README often shows only the lines to add to a file
        text = f"{{{text}}}"
    try:
        return json.loads(_LAST_COMMA.sub(_blank_unless_string, text), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"Not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        ) from None
    except RecursionError:
        raise ValueError("The JSON is nested too deeply.") from None


def _blank_unless_string(match: re.Match[str]) -> str:
    return match[1] or re.sub(r"[^\n]", " ", match[0])


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"The key {key[:80]!r} appears twice in one object.")
        found[key] = value
    return found


def _wraps(document: Json, key: str) -> bool:
    return isinstance(document.get(key), dict) and not _is_entry(document[key])


def _is_entry(value: Json) -> bool:
    return any(isinstance(value.get(key), str | list) for key in ("command", "url", "serverUrl", "httpUrl"))


def _in_our_spelling(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    entry = {OTHER_SPELLINGS.get(key, key): value for key, value in entry.items() if value is not None}
    if (command := entry.get("command")) and isinstance(command, list) and "args" not in entry:  # opencode's
        entry |= {"command": command[0], "args": command[1:]}
    return entry
