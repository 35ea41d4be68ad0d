"""Workflows: scripts that give tasks to subagents, run in a sandboxed interpreter, and wait durably."""
