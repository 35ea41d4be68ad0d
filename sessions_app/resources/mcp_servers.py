"""The MCP servers that an operator has set up."""

import orjson
from cryptography.fernet import InvalidToken

from sessions_app.common.strings import Json
from sessions_app.models import McpConfig


def enabled_servers() -> tuple[dict[str, Json], list[str]]:
    """The enabled servers by name, and what is wrong with any that are left out."""
    servers, problems = {}, []
    for config in McpConfig.objects.filter(enabled=True).order_by("name"):
        try:
            servers[config.name] = orjson.loads(config.secret)
        except InvalidToken:
            problems.append(f"The MCP server {config} was stored under another secret key: enter it again.")
    return servers, problems
