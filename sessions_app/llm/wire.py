"""What both providers' requests share: addresses, names, arguments and schemas that they accept."""

import json
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from sessions_app.common.strings import Json, to_json
from sessions_app.llm.types import Endpoint, ToolSpec, Turn

NO_TEXT = "(no text)"  # stands in where a provider refuses an empty message

# Parts of a request that some servers do better without.
Omission = Literal["tools", "usage option", "stale thinking", "all thinking"]

_OWN_SERVICES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]+")
_ODD_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_TOOLSETS_KEPT = 256


def base_url(endpoint: Endpoint) -> str:
    return endpoint.base_url.strip().rstrip("/") or _OWN_SERVICES[endpoint.provider]


def model_tag(endpoint: Endpoint) -> str:
    return f"{endpoint.provider}:{endpoint.name}"


def own_opaque(turn: Turn, endpoint: Endpoint) -> Json:
    """The turn's opaque fields if this model made them. Any other would refuse them."""
    return turn.opaque if turn.opaque and turn.opaque.get("model") == model_tag(endpoint) else {}


def encode(value: Any) -> bytes:
    return to_json(value).encode()


def decode(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        # orjson refuses half a surrogate pair, invalid UTF-8 and raw control characters. Servers send them.
        return json.loads(data.decode(errors="replace"), strict=False)


def plain_name(name: str, longest: int = 64) -> str:
    """A tool name or call id in the alphabet that providers allow. Different names stay different."""
    if len(name) <= longest and _PLAIN_NAME.fullmatch(name):
        return name
    checksum = zlib.crc32(name.encode(errors="replace"))
    return f"{_ODD_CHARACTER.sub('_', name[: longest - 9])}_{checksum:08x}"


def object_schema(schema: Json) -> Json:
    """Both providers want a plain object at the top of a schema, which MCP servers do not always give."""
    properties: Json = {}
    for keyword in _COMBINATORS:
        for branch in schema.get(keyword) or ():
            if isinstance(branch, dict):
                properties |= branch.get("properties") or {}
    rest = {key: value for key, value in schema.items() if key not in _COMBINATORS}
    return rest | {"type": "object", "properties": properties | (schema.get("properties") or {})}


@dataclass(frozen=True, slots=True)
class Toolset:
    specs: tuple[ToolSpec, ...]  # held so that their ids, which key the cache, are not reused
    encoded: bytes  # the request's `tools` member with its comma, or nothing
    real_names: dict[str, str]  # by the name that the model sees, where the two differ


_toolsets: dict[tuple[object, ...], Toolset] = {}


def toolset(tools: list[ToolSpec], describe: Callable[[str, str, Json], Json]) -> Toolset:
    """Encode tools once for all the conversations that share the same spec objects."""
    key = (describe, *map(id, tools))
    if found := _toolsets.get(key):
        return found
    if len(_toolsets) >= _TOOLSETS_KEPT:
        _toolsets.clear()
    named = {plain_name(tool["name"]): tool for tool in tools}
    described = [
        describe(name, t["description"], object_schema(t["parameters"])) for name, t in named.items()
    ]
    found = _toolsets[key] = Toolset(
        tuple(tools),
        b'"tools":%b,' % encode(described) if tools else b"",
        {name: tool["name"] for name, tool in named.items() if name != tool["name"]},
    )
    return found
