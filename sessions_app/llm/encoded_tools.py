"""A list of tools as the bytes of a request, made once for all the conversations that offer it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import orjson

from sessions_app.common.strings import Json, to_json
from sessions_app.llm import wire
from sessions_app.llm.call_arguments import sendable_arguments
from sessions_app.llm.tool_schemas import acceptable_schema
from sessions_app.llm.types import ToolCall, ToolSpec

_MOST_KEPT = 256
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic refuses any other


@dataclass(frozen=True, slots=True)
class EncodedTools:
    encoded: bytes  # the request's `tools` member with its comma, or nothing
    real_names: dict[str, str]  # by the name that the model sees, where the two differ
    renamed_arguments: dict[
        str, dict[str, str]
    ]  # by tool, and then by real name: the one that the model sees

    def as_made(self, name: str, arguments: str) -> tuple[str, str]:
        """A call's real name and arguments, from those that the model wrote."""
        name = self.real_names.get(name, name)
        shown = self.renamed_arguments.get(name, {})
        return name, _with_keys_renamed(arguments, {seen: real for real, seen in shown.items()})

    def as_sent(self, call: ToolCall) -> tuple[str, str]:
        """A call's name and arguments, as they go back to the model."""
        arguments = sendable_arguments(call["arguments"])
        shown = self.renamed_arguments.get(call["name"], {})
        return wire.plain_name(call["name"]), _with_keys_renamed(arguments, shown)


_kept: dict[tuple[object, bytes], EncodedTools] = {}


def encode_tools(tools: list[ToolSpec], describe: Callable[[str, str, Json], Json]) -> EncodedTools:
    """`describe` writes one tool in a format's own way, from its name, description and schema."""
    key = describe, wire.encode(tools)
    if found := _kept.get(key):
        return found
    if len(_kept) >= _MOST_KEPT:
        _kept.clear()
    named = {wire.plain_name(tool["name"]): tool for tool in tools}
    described, renamed_arguments = [], {}
    for name, tool in named.items():
        schema = acceptable_schema(tool["parameters"])
        if odd := [key for key in schema["properties"] if not _ARGUMENT_NAME.fullmatch(key)]:
            shown = renamed_arguments[tool["name"]] = {key: wire.plain_name(key) for key in odd}
            schema["properties"] = {shown.get(key, key): value for key, value in schema["properties"].items()}
            schema["required"] = [shown.get(key, key) for key in schema.get("required", ())]
        described.append(describe(name, tool["description"], schema))
    found = _kept[key] = EncodedTools(
        b'"tools":%b,' % wire.encode(described) if tools else b"",
        {name: tool["name"] for name, tool in named.items() if name != tool["name"]},
        renamed_arguments,
    )
    return found


def _with_keys_renamed(arguments: str, names: dict[str, str]) -> str:
    if not names or not (given := orjson.loads(sendable_arguments(arguments))):
        return arguments  # broken ones stay as they are, so that the model is told what is wrong
    return to_json({names.get(key, key): value for key, value in given.items()})
