"""The MCP servers that an operator has set up."""

import orjson
from cryptography.fernet import InvalidToken

from sessions_app.common.strings import Json
from sessions_app.mcp_client.config import ready_to_start
from sessions_app.models import McpConfig


def enabled_servers() -> tuple[dict[str, Json], list[str]]:
    """Read the enabled servers by name, and say what is wrong with any that are left out."""
    servers, problems = {}, []
    for config in McpConfig.objects.filter(enabled=True).order_by("name"):
        try:
            servers[config.name] = server_of(config)
        except ValueError as error:
            problems.append(f"The MCP server {config} cannot be used: {error}.")
    return servers, problems


def server_of(config: McpConfig) -> Json:
    """Make a stored server ready to start. Raises ValueError, with the cause, if it cannot be."""
    try:
        return ready_to_start(orjson.loads(config.secret))
    except InvalidToken:
        raise ValueError("it was stored under another secret key, so enter it again") from None
