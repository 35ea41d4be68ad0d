"""The skills, roles and MCP tools of an agent: what its prompt has room to list, and a search of them all."""

import math
import re
from itertools import accumulate

from sessions_app.common.strings import Json, to_json
from sessions_app.llm.types import ToolSpec
from sessions_app.models.formats import CatalogEntry, McpToolSource
from sessions_app.workspace.conventions.frontmatter import one_line
from sessions_app.workspace.types.survey import Skill

SEARCH_TOOL, CALL_TOOL = "search_catalog", "call_catalog_tool"
LIST_CHARACTERS = 6000  # for each of the three lists
DESCRIPTION_LENGTHS = (1024, 300, 100)  # each is tried in turn, until a list fits
MOST_DIRECT_TOOLS, DIRECT_TOOL_CHARACTERS = 64, 24_000
SERVER_ADVICE_CHARACTERS = 8000  # for all servers together
MOST_FOUND, FOUND_CHARACTERS, MOST_WORDS = 10, 12_000, 12


def skill_entry(skill: Skill) -> CatalogEntry:
    entry = CatalogEntry(
        kind="skill", name=skill["name"], description=skill["description"], path=skill["path"]
    )
    if "text" in skill:
        entry["text"] = skill["text"]
    return entry


def role_entry(role: Json) -> CatalogEntry:
    return CatalogEntry(kind="role", name=role["name"], description=role["description"])


def tool_entry(spec: ToolSpec) -> CatalogEntry:
    return CatalogEntry(
        kind="tool", name=spec["name"], description=spec["description"], parameters=spec["parameters"]
    )


def direct_tools(catalog: list[CatalogEntry], sources: dict[str, McpToolSource]) -> list[ToolSpec]:
    """Choose the MCP tools for an agent's own tool list: whole servers, smallest first, while they fit."""
    by_server: dict[str, list[ToolSpec]] = {}
    for entry in _of_kind(catalog, "tool"):
        spec = ToolSpec(name=entry["name"], description=entry["description"], parameters=entry["parameters"])
        by_server.setdefault(sources[entry["name"]]["server"], []).append(spec)
    chosen: list[ToolSpec] = []
    room = DIRECT_TOOL_CHARACTERS
    for size, server in sorted((len(to_json(specs)), server) for server, specs in by_server.items()):
        if size <= room and len(chosen) + len(by_server[server]) <= MOST_DIRECT_TOOLS:
            chosen += by_server[server]
            room -= size
    return sorted(chosen, key=lambda spec: spec["name"])


def skills_text(catalog: list[CatalogEntry]) -> str:
    heading = "# Skills\nWhen one fits your task, read its file first and follow it."
    return _listing(heading, _of_kind(catalog, "skill"))


def skills_need_search(catalog: list[CatalogEntry]) -> bool:
    """Whether the prompt alone would leave an agent unable to read some of its skills."""
    skills = _of_kind(catalog, "skill")
    return any("text" in skill for skill in skills) or _described_lines(skills) is None


def roles_text(catalog: list[CatalogEntry]) -> str:
    return _listing("# Roles for `agent_type`", _of_kind(catalog, "role"))


def tools_text(catalog: list[CatalogEntry], tool_names: set[str]) -> str:
    """List the MCP tools that are not among an agent's own, if it has the means to call them."""
    others = [entry for entry in _of_kind(catalog, "tool") if entry["name"] not in tool_names]
    heading = f"# More tools\nGet one's arguments from {SEARCH_TOOL}, then use {CALL_TOOL}."
    return _listing(heading, others if CALL_TOOL in tool_names else [])


def server_advice_text(by_server: dict[str, str]) -> str:
    share = SERVER_ADVICE_CHARACTERS // max(len(by_server), 1)
    return "\n\n".join(
        f"# Advice from the MCP server {name}\n{text[:share]}{'...' * (len(text) > share)}"
        for name, text in by_server.items()
    )


def named(catalog: list[CatalogEntry], name: str) -> list[CatalogEntry]:
    name = name.strip().casefold()
    return [entry for entry in catalog if entry["name"].casefold() == name]


def search(catalog: list[CatalogEntry], query: str) -> str:
    """Describe the entry with this name in full, or else those that have most of the query's words."""
    if exact := named(catalog, query):
        return "\n\n".join(f"{_described(entry)}\n{entry.get('text', '')}".strip() for entry in exact)
    words = list(dict.fromkeys(re.findall(r"[^\W_]+", query.casefold())))[:MOST_WORDS]
    texts = [
        (entry["name"].casefold(), f"{entry['kind']} {entry['description']}".casefold()) for entry in catalog
    ]
    scores = [0.0] * len(catalog)
    for word in words:
        hits = [2 * (word in name) + (word in text) for name, text in texts]
        weight = 1 / math.sqrt(sum(map(bool, hits)) or 1)  # a rare word says more
        scores = [score + hit * weight for score, hit in zip(scores, hits, strict=True)]
    ranked = sorted((index for index, score in enumerate(scores) if score), key=lambda index: -scores[index])
    found = [_described(catalog[index]) for index in ranked[:MOST_FOUND]]
    found = found[: max(1, _how_many_fit(found, FOUND_CHARACTERS))]
    if len(ranked) > len(found):
        found.append(f"[{len(ranked) - len(found)} more match less well.]")
    return "\n\n".join(found) or f"Nothing matches among {len(catalog)} entries. Try other words."


def _described(entry: CatalogEntry) -> str:
    lines = [f"{entry['kind']} {entry['name']}: {entry['description']}"]
    if "text" in entry:
        lines.append(
            f"It is outside the workspace, at {entry['path']}. Searching for its name gives all of it."
        )
    elif "path" in entry:
        lines.append(f"File: {entry['path']}")
    if "parameters" in entry:
        lines.append(f"Arguments: {to_json(entry['parameters'])}")
    return "\n".join(lines)


def _listing(heading: str, entries: list[CatalogEntry]) -> str:
    """List entries within the budget: with descriptions if they fit, or else by name alone."""
    if not entries:
        return ""
    if lines := _described_lines(entries):
        return "\n".join([heading, *lines])
    names = [entry["name"] for entry in entries]
    shown = names[: _how_many_fit(names, LIST_CHARACTERS)]
    more = f", and {len(names) - len(shown)} more" if len(shown) < len(names) else ""
    return f"{heading}\nFind the right one with {SEARCH_TOOL}. They are: {', '.join(shown)}{more}."


def _described_lines(entries: list[CatalogEntry]) -> list[str] | None:
    """A line for each entry, with the longest descriptions that fit. None if even the shortest do not."""
    labels = [_label(entry) for entry in entries]
    if _how_many_fit(labels, LIST_CHARACTERS) == len(entries):
        for length in DESCRIPTION_LENGTHS:
            descriptions = (one_line(entry["description"], length) for entry in entries)
            lines = [f"- {label}: {text}" for label, text in zip(labels, descriptions, strict=True)]
            if _how_many_fit(lines, LIST_CHARACTERS) == len(lines):
                return lines
    return None


def _label(entry: CatalogEntry) -> str:
    if "text" in entry:
        return f"{entry['name']} (read it with {SEARCH_TOOL})"
    return f"{entry['name']} ({entry['path']})" if "path" in entry else entry["name"]


def _how_many_fit(texts: list[str], room: int) -> int:
    return sum(total <= room for total in accumulate(len(text) + 2 for text in texts))


def _of_kind(catalog: list[CatalogEntry], kind: str) -> list[CatalogEntry]:
    return [entry for entry in catalog if entry["kind"] == kind]
