"""The operators' admin. Only the URL configuration imports it, so workers never load it."""

from . import approvals, mcp_servers, model_configs, queues, sessions, tokens, users, workers

__all__ = ["approvals", "mcp_servers", "model_configs", "queues", "sessions", "tokens", "users", "workers"]
