"""A list of tools as the bytes of a request, made once for all the conversations that offer it."""

from collections.abc import Callable
from dataclasses import dataclass

from sessions_app.common.strings import Json
from sessions_app.llm import wire
from sessions_app.llm.tool_schemas import acceptable_schema
from sessions_app.llm.types import ToolSpec

_MOST_KEPT = 256


@dataclass(frozen=True, slots=True)
class EncodedTools:
    specs: tuple[ToolSpec, ...]  # held so that their ids, which key the cache, are not reused
    encoded: bytes  # the request's `tools` member with its comma, or nothing
    real_names: dict[str, str]  # by the name that the model sees, where the two differ


_kept: dict[tuple[object, ...], EncodedTools] = {}


def encode_tools(tools: list[ToolSpec], describe: Callable[[str, str, Json], Json]) -> EncodedTools:
    """`describe` writes one tool in a format's own way, from its name, description and schema."""
    key = (describe, *map(id, tools))
    if found := _kept.get(key):
        return found
    if len(_kept) >= _MOST_KEPT:
        _kept.clear()
    named = {wire.plain_name(tool["name"]): tool for tool in tools}
    described = [
        describe(name, tool["description"], acceptable_schema(tool["parameters"]))
        for name, tool in named.items()
    ]
    found = _kept[key] = EncodedTools(
        tuple(tools),
        b'"tools":%b,' % wire.encode(described) if tools else b"",
        {name: tool["name"] for name, tool in named.items() if name != tool["name"]},
    )
    return found
