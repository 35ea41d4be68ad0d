"""JSON from a client, over REST or WebSocket."""

import json
from typing import Any

from pydantic_core import ErrorDetails

from sessions_app.errors import Rejected
from sessions_app.text import storable

MAX_DEPTH = 32
MAX_VALUES = 10_000


def parse_json(data: str | bytes) -> Any:
    """Its strings are fit to store."""
    values = 0

    def clean(value: Any, depth: int) -> Any:
        nonlocal values
        values += 1
        if depth > MAX_DEPTH or values > MAX_VALUES:
            raise RecursionError
        if isinstance(value, dict):
            return {storable(key): clean(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [clean(item, depth + 1) for item in value]
        return storable(value) if isinstance(value, str) else value

    try:
        return clean(json.loads(data), 1)
    except RecursionError:
        raise Rejected(f"JSON may be {MAX_DEPTH} levels deep, and hold {MAX_VALUES:,} values.") from None
    except ValueError as error:
        raise Rejected(f"That is not valid JSON: {error}.") from None


def describe(faults: list[ErrorDetails] | list[dict[str, Any]]) -> str:
    """A validation error in a line."""
    return "; ".join(f"{'.'.join(map(str, fault['loc'])) or 'value'}: {fault['msg']}" for fault in faults[:5])
