"""The names under which models, and role files, know MCP tools."""

import hashlib
import re

MAX_LENGTH = 64

_DIGEST = re.compile(r"--[0-9a-f]{8}$")


def valid_characters(text: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", text)


def fitted(name: str) -> str:
    """A name that every provider accepts."""
    name = valid_characters(name)
    return name if len(name) <= MAX_LENGTH else with_digest(name, name.lower())


def with_digest(name: str, identity: str) -> str:
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:8]
    return f"{name[: MAX_LENGTH - 10]}--{digest}"


def without_digest(name: str) -> str:
    return _DIGEST.sub("", name)
