"""MCP servers, shared by all the agents of a worker."""
