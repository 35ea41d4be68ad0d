"""A real MCP server on the official SDK.

    python sample_server.py [--paged] [--http [--legacy | --sse] [--port N] [--token T]]

It speaks stdio, or with --http prints its address as its first line. With --legacy, clients must
use the initialize handshake and a session, as before the protocol's 2026 revision.
"""

import argparse
import asyncio
import io
import json
import os
import signal
import socket
import time
from pathlib import Path

import PIL.Image
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from starlette.responses import JSONResponse, Response

READ_ONLY = ToolAnnotations(read_only_hint=True)


class Sample(MCPServer):
    paged = False

    async def _handle_list_tools(self, ctx, params):
        result = await super()._handle_list_tools(ctx, params)
        if self.paged:
            start = int(params.cursor) if params and params.cursor else 0
            result.next_cursor = str(start + 2) if start + 2 < len(result.tools) else None
            result.tools = result.tools[start : start + 2]
        return result


server = Sample("sample", log_level="ERROR")


@server.tool(annotations=READ_ONLY)
async def echo(text: str, times: int = 1) -> str:
    """Say the text back."""
    return text * times


@server.tool(annotations=READ_ONLY)
async def pid() -> int:
    """The id of the server's process."""
    return os.getpid()


@server.tool(annotations=READ_ONLY)
async def environment() -> str:
    """The server's working folder and environment."""
    return json.dumps({"cwd": os.getcwd(), "env": dict(os.environ)})


@server.tool(annotations=READ_ONLY)
async def picture() -> Image:
    """An image."""
    PIL.Image.new("RGB", (4, 4)).save(saved := io.BytesIO(), "PNG")
    return Image(data=saved.getvalue(), format="png")


@server.tool()
async def record(path: str, then: str = "answer", seconds: float = 0) -> str:
    """Add a line to a file, wait, then answer, die or freeze."""
    with Path(path).open("a") as file:
        file.write("called\n")
    await asyncio.sleep(seconds)
    if then == "die":
        os._exit(3)
    if then == "freeze":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(60)
    return "recorded"


@server.tool()
async def fail(message: str) -> CallToolResult:
    """Fail with a message."""
    return CallToolResult(content=[TextContent(type="text", text=message)], is_error=True)


@server.tool()
async def grow(name: str, ctx: Context) -> str:
    """Offer one more tool."""
    server.add_tool(pid, name=name)
    await ctx.session.send_tool_list_changed()
    await ctx.notify_tools_changed()
    return "grown"


def guarded(app, token, legacy):
    async def handle(scope, receive, send):
        headers = dict(scope.get("headers", []))
        if scope["type"] == "http" and token and headers.get(b"authorization") != f"Bearer {token}".encode():
            message = f"bad token {headers.get(b'authorization', b'').decode().removeprefix('Bearer ')}"
            error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": message}}
            await JSONResponse(error, 401)(scope, receive, send)
        elif legacy and headers.get(b"mcp-method") == b"server/discover":
            await Response(status_code=400)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return handle


def main():
    parser = argparse.ArgumentParser()
    for flag in ("--http", "--paged", "--legacy", "--sse"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--token")
    options = parser.parse_args()
    server.paged = options.paged
    if not options.http:
        server.run()
        return
    listener = socket.create_server(("127.0.0.1", options.port), backlog=2048)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/{'sse' if options.sse else 'mcp'}", flush=True)
    app = guarded(
        server.sse_app() if options.sse else server.streamable_http_app(), options.token, options.legacy
    )
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    main()
