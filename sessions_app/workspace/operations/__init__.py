"""All that can be asked of a workspace, whether it is on this server or behind a runner."""
