"""A server's tools, in the form that a model takes."""

import json
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from sessions_app.common.strings import Json, storable, storable_json
from sessions_app.llm.types import ToolSpec
from sessions_app.mcp_client.names import fitted, with_digest

if TYPE_CHECKING:
    from mcp.types import Tool

MAX_DESCRIPTION_CHARS = 4000
MAX_SCHEMA_CHARS = 100_000
MAX_SCHEMA_DEPTH = 64


class McpTool(TypedDict):
    spec: ToolSpec
    server: str
    tool: str
    read_only: bool


class Listing(NamedTuple):
    """What one server offers."""

    tools: list[McpTool]
    instructions: str
    problems: list[str]  # of the tools that are left out


def describe(server: str, tools: "list[Tool]") -> list[McpTool]:
    """Describe tools for a model. They are sorted, so that a server's order cannot spoil a cache."""
    return [
        McpTool(
            spec=ToolSpec(
                name=fitted(f"mcp__{server}__{name}"),
                description=storable(tool.description or tool.title or name)[:MAX_DESCRIPTION_CHARS],
                parameters=storable_json(_with_storable_numbers(tool.input_schema)),
            ),
            server=server,
            tool=name,
            read_only=bool(tool.annotations and tool.annotations.read_only_hint),
        )
        for name, tool in sorted({tool.name: tool for tool in tools}.items())
    ]


def with_unique_names(tools: list[McpTool]) -> list[McpTool]:
    counts = Counter(tool["spec"]["name"] for tool in tools)

    def renamed(tool: McpTool) -> McpTool:
        name = with_digest(tool["spec"]["name"], repr((tool["server"], tool["tool"])))
        return {**tool, "spec": {**tool["spec"], "name": name}}

    return [tool if counts[tool["spec"]["name"]] == 1 else renamed(tool) for tool in tools]


def usable_tools(listed: list[Any]) -> tuple[list[Json], list[str]]:
    """Reduce a server's raw list to what Retinue uses, and say why each tool that is left out is.

    The SDK would refuse the whole list over one entry that breaks the protocol.
    """
    usable, problems = [], []
    for tool in listed:
        name = tool.get("name") if isinstance(tool, dict) else None
        if not isinstance(name, str) or not name or storable(name) != name:
            problems.append("a tool with no usable name is left out")
        elif fault := _schema_fault(schema := tool.get("inputSchema") or {}):
            problems.append(f"its tool {name[:100]} is left out: {fault}")
        else:
            hints = tool.get("annotations")
            texts = {key: tool[key] for key in ("description", "title") if isinstance(tool.get(key), str)}
            read_only = isinstance(hints, dict) and hints.get("readOnlyHint") is True
            schema = {key: value for key, value in schema.items() if value is not None} | {"type": "object"}
            usable.append(
                {"name": name, **texts, "inputSchema": schema, "annotations": {"readOnlyHint": read_only}}
            )
    return usable, problems


def _schema_fault(schema: Any) -> str:
    if not isinstance(schema, dict) or schema.get("type") not in ("object", None):
        return "its arguments are not an object"
    properties, required = schema.get("properties") or {}, schema.get("required") or []
    if not isinstance(properties, dict) or not all(
        isinstance(each, dict | bool) for each in properties.values()
    ):
        return "its `properties` are not schemas"
    if not isinstance(required, list) or not all(isinstance(each, str) for each in required):
        return "its `required` is not a list of names"
    if len(json.dumps(schema)) > MAX_SCHEMA_CHARS or _is_deeper(schema, MAX_SCHEMA_DEPTH):
        return f"its schema is over {MAX_SCHEMA_CHARS:,} characters, or nested over {MAX_SCHEMA_DEPTH} deep"
    return ""


def _is_deeper(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not depth or any(_is_deeper(item, depth - 1) for item in items)


def _with_storable_numbers(schema: Json) -> Json:
    """Turn whole numbers past 64 bits, which cannot be stored as they are, into floats."""

    def number(text: str) -> float:
        return int(text) if len(text) < 19 else max(-1e308, min(float(text), 1e308))

    return json.loads(json.dumps(schema), parse_int=number, parse_constant=lambda _: None)
