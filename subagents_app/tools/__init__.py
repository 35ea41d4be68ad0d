"""A main agent's tools for its subagents. Each acts under its session's lock, as its result is saved."""
