"""The operators' admin. Only the URL configuration imports it, so workers never load it."""

from . import (
    approvals,
    identities,
    links,
    mcp_servers,
    model_configs,
    queues,
    sessions,
    tokens,
    users,
    workers,
)

__all__ = [
    "approvals",
    "identities",
    "links",
    "mcp_servers",
    "model_configs",
    "queues",
    "sessions",
    "tokens",
    "users",
    "workers",
]
