"""Turns what an editor sends into Retinue's own terms: a prompt's blocks, and MCP servers."""

import base64
import json
import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from sessions_app.actions.attachments import Upload
from sessions_app.common.errors import Rejected
from sessions_app.common.strings import Json, storable
from sessions_app.mcp_client.config import parse_servers, ready_to_start


def message_from(blocks: Sequence[Any], folder: str) -> tuple[str, list[Upload]]:
    """The text and the attachments of a prompt. An editor cuts the text wherever a file is mentioned."""
    text, uploads, follows_text = "", [], False
    for block in blocks:
        piece, is_text = "", isinstance(block, schema.TextContentBlock)
        if is_text:
            piece = "\n" * follows_text + block.text
        elif isinstance(block, schema.ResourceContentBlock):
            piece = _mention(block.uri, folder)
        elif isinstance(block, schema.ImageContentBlock):
            uploads.append(Upload(name="picture", media_type=block.mime_type, data=block.data))
        elif isinstance(block, schema.EmbeddedResourceContentBlock):
            piece = _mention(block.resource.uri, folder)
            uploads.append(_upload(piece.removeprefix("@"), block.resource))
        else:
            raise Rejected("A prompt may hold text, pictures and files, but no sound.")
        text += " " * bool(text[-1:].strip() and piece[:1].strip()) + piece
        follows_text = is_text
    return text, uploads


def _mention(uri: str, folder: str) -> str:
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    path = os.path.realpath(storable(unquote(parts.path)))
    named = f"@{os.path.relpath(path, folder)}" if os.path.commonpath([path, folder]) == folder else path
    return f"{named}#{parts.fragment}" if parts.fragment else named


def _upload(name: str, resource: schema.TextResourceContents | schema.BlobResourceContents) -> Upload:
    if isinstance(resource, schema.BlobResourceContents):
        return Upload(name=name, media_type=resource.mime_type or "", data=resource.blob)
    data = base64.b64encode(storable(resource.text).encode()).decode()
    return Upload(name=name, media_type="text/plain", data=data)


def mcp_entries(servers: Sequence[Any], folder: str) -> dict[str, Json]:
    """The editor's MCP servers by name, ready to start."""
    entries: dict[str, Json] = {}
    for server in servers:
        if isinstance(server, schema.McpServerStdio):
            env = {each.name: each.value for each in server.env}
            entries[server.name] = {"command": server.command, "args": server.args, "env": env, "cwd": folder}
        elif isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
            headers = {each.name: each.value for each in server.headers}
            entries[server.name] = {"type": server.type, "url": server.url, "headers": headers}
        else:
            raise Rejected("An MCP server must use stdio, HTTP or SSE.")
    try:
        checked = parse_servers(json.dumps({"mcpServers": entries})) if entries else {}
        return {name: ready_to_start(entry) for name, entry in checked.items()}
    except ValueError as error:
        raise Rejected(f"The editor's MCP servers cannot be used. {error}") from None
