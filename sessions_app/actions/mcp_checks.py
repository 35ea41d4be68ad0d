"""Tests stored MCP servers by connecting to them, and records what was found."""

import asyncio

from django.utils import timezone

from sessions_app.common.strings import Json
from sessions_app.mcp_client import McpPool
from sessions_app.mcp_client.config import redact
from sessions_app.models import McpConfig
from sessions_app.models.services import McpCheck
from sessions_app.resources.mcp_servers import server_of


def check_servers(configs: list[McpConfig]) -> None:
    """Start the servers side by side, list their tools and stop them. This blocks for up to 30 seconds."""
    servers, found = {}, {}
    for config in configs:
        try:
            servers[config.name] = server_of(config)
        except ValueError as error:
            found[config.name] = _result(False, [], [f"MCP server {config.name} cannot be used: {error}."])
    found |= asyncio.run(_try_all(servers))
    for config in configs:
        config.last_check = found[config.name]
        # Another admin may have replaced the server meanwhile, and this result is not about the new one.
        McpConfig.objects.filter(pk=config.pk, sealed=config.sealed).update(last_check=config.last_check)


async def _try_all(servers: dict[str, Json]) -> dict[str, McpCheck]:
    results = await asyncio.gather(*(_try(name, server) for name, server in servers.items()))
    return dict(zip(servers, results, strict=True))


async def _try(name: str, server: Json) -> McpCheck:
    pool = McpPool()
    try:
        offer = await pool.offer({name: server})
    finally:
        await pool.close()
    tools = [tool["spec"]["name"] for tool in offer.tools]
    return _result(name in offer.instructions, tools, [redact(problem, server) for problem in offer.problems])


def _result(works: bool, tools: list[str], problems: list[str]) -> McpCheck:
    return McpCheck(at=timezone.now().isoformat(), works=works, tools=tools, problems=problems)
