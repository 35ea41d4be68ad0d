"""MCP servers, shared by all the agents of a worker. Importing this does not import the SDK."""

from sessions_app.mcp_client.config import parse_servers
from sessions_app.mcp_client.pool import McpPool
from sessions_app.mcp_client.specs import McpTool

__all__ = ["McpPool", "McpTool", "parse_servers"]
