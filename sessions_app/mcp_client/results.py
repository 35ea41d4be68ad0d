"""An MCP tool's result, in the form that a model takes."""

import base64
import json
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from sessions_app.common.pictures import Picture, load_picture
from sessions_app.common.strings import storable

if TYPE_CHECKING:
    from mcp.types import CallToolResult, ContentBlock

MAX_RESULT_CHARS = 30_000
MAX_PICTURES = 8


class McpAnswer(NamedTuple):
    text: str
    failed: bool
    pictures: tuple[Picture, ...] = ()


def answer_of(result: "CallToolResult") -> McpAnswer:
    """Convert a result. This is slow if it holds pictures."""
    pictures: list[Picture] = []
    parts = [_block_text(block, pictures) for block in result.content]
    data = result.structured_content
    if data is not None and not _repeats(data, parts):
        parts.append(json.dumps(data, ensure_ascii=False, separators=(",", ":")))
    return McpAnswer(storable("\n".join(parts)) or "(no output)", result.is_error, tuple(pictures))


def bounded(text: str, saved_at: str = "") -> str:
    """A result's text, or if that is too long, its two ends and the way to the rest."""
    if len(text) > MAX_RESULT_CHARS:
        advice = f"All the output is in {saved_at} " if saved_at else "Ask for less."
        half = (MAX_RESULT_CHARS - len(advice)) // 2 - 50
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out. {advice}]\n{text[-half:]}"
    return storable(text)


def _repeats(data: object, texts: list[str]) -> bool:
    """Whether structured content is only the text again, as most servers send it for older clients."""
    values = []
    for text in texts:
        value = text
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
        values.append(value)
    forms: list[object] = [*texts, *values, texts, values]
    # SDKs wrap a result that is no object in one with a single key.
    forms += [{key: form} for key in ("result", "content") for form in forms]
    return bool(texts) and data in forms


def _block_text(block: "ContentBlock", pictures: list[Picture]) -> str:
    """Give a block as text, and add any picture in it to `pictures`."""
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[resource {block.name}: {block.uri}]"
    if block.type == "image":
        return _add_picture(block.data, pictures)
    if block.type != "resource":
        return f"[{block.mime_type} {block.type}, not shown]"
    resource = block.resource
    if hasattr(resource, "text"):
        return resource.text
    if (resource.mime_type or "").startswith("image/"):
        return _add_picture(resource.blob, pictures)
    return f"[binary resource {resource.uri}, not shown]"


def _add_picture(data: str, pictures: list[Picture]) -> str:
    if len(pictures) == MAX_PICTURES:
        return f"[a picture, not shown: a result may have {MAX_PICTURES}]"
    try:
        pictures.append(load_picture(base64.b64decode(data)))
    except ValueError as error:
        return f"[a picture, not shown: {error}]"
    return f"[picture {len(pictures)}]"
