"""Talking to the servers that host repositories: cloning, pushing and pull requests. It needs no Django."""
