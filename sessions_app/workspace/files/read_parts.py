"""Which parts of which files an agent has read, as kept in `Outcome["seen"]`.

A file that was shown whole is kept under its path. A part is kept under "PATH//START-END", in characters,
with no END if it reached the end of the file. The value is always the fingerprint of the whole file.
"""

import math

SEPARATOR = "//"  # no resolved path holds this


def key_of(name: str, start: int, end: int | None) -> str:
    """The key for the part of a file from `start` up to `end`, which is None at the end of the file."""
    return name if (start, end) == (0, None) else f"{name}{SEPARATOR}{start}-{'' if end is None else end}"


def path_of(key: str) -> str:
    return key.partition(SEPARATOR)[0]


def why_unknown(seen: dict[str, str], name: str, fingerprint: str) -> str:
    """Say why the agent does not know all of the file as it is now. Empty if it does."""
    if seen.get(name) == fingerprint:
        return ""
    prefix = name + SEPARATOR
    parts = {key.removeprefix(prefix): value for key, value in seen.items() if key.startswith(prefix)}
    current = [part.partition("-") for part, value in parts.items() if value == fingerprint]
    if not current:
        return (
            "has changed since you read it" if parts or name in seen else "exists, and you have not read it"
        )
    reached = 0.0
    for start, end in sorted((int(start), float(end or math.inf)) for start, _, end in current):
        if start <= reached:
            reached = max(reached, end)
    return "" if reached == math.inf else "was read only in part, so replacing it would lose the rest"
