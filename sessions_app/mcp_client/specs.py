"""A server's tools and results, in the form that a model takes."""

from collections import Counter
from typing import TYPE_CHECKING, TypedDict

from sessions_app.common.strings import Json, storable, storable_json, to_json
from sessions_app.llm.types import ToolSpec
from sessions_app.mcp_client.names import fitted, with_digest

if TYPE_CHECKING:
    from mcp.types import CallToolResult, ContentBlock, Tool

MAX_DESCRIPTION_CHARS = 4000
MAX_RESULT_CHARS = 30_000


class McpTool(TypedDict):
    spec: ToolSpec
    server: str
    tool: str
    read_only: bool


def describe(server: str, tools: "list[Tool]") -> list[McpTool]:
    """Sorted, so that a server's own order cannot spoil a provider's cache."""
    return [
        McpTool(
            spec=ToolSpec(
                name=fitted(f"mcp__{server}__{name}"),
                description=storable(tool.description or tool.title or name)[:MAX_DESCRIPTION_CHARS],
                parameters=_parameters(tool.input_schema),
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


def result_text(result: "CallToolResult") -> str:
    parts = [_block_text(block) for block in result.content]
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        parts.append(to_json(result.structured_content))
    return "\n".join(parts) or "(no output)"


def bounded(text: str) -> str:
    if len(text) > MAX_RESULT_CHARS:
        half = MAX_RESULT_CHARS // 2 - 50
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out; ask for less]\n{text[-half:]}"
    return storable(text)


def _block_text(block: "ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[resource {block.name}: {block.uri}]"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[binary resource {block.resource.uri}, not shown]")
    return f"[{block.mime_type} {block.type}, not shown]"


def _parameters(schema: Json) -> Json:
    """Providers refuse a whole request over one schema whose top level is not a plain object."""
    schema = storable_json(schema)
    properties: Json = {}
    for keyword in ("allOf", "anyOf", "oneOf"):
        branches = schema.pop(keyword, None)
        for branch in branches if isinstance(branches, list) else []:
            properties |= _properties(branch)
    for keyword in ("$schema", "not", "enum"):
        schema.pop(keyword, None)
    return schema | {"type": "object", "properties": properties | _properties(schema)}


def _properties(schema: object) -> Json:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return properties if isinstance(properties, dict) else {}
