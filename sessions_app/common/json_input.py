"""JSON from a client, over REST or WebSocket."""

import json
from typing import Any

from pydantic_core import ErrorDetails

from sessions_app.common.errors import Rejected
from sessions_app.common.strings import storable

MAX_DEPTH = 32
MAX_VALUES = 10_000
TOO_INTRICATE = f"JSON may be {MAX_DEPTH} levels deep, and hold {MAX_VALUES:,} values."


def parse_json(data: str | bytes) -> Any:
    """Its strings are fit to store."""
    try:
        text = data if isinstance(data, str) else data.decode("utf-8-sig", "surrogatepass")
        if len(text) > MAX_VALUES and _has_too_many_values(text):
            raise Rejected(TOO_INTRICATE)
        return _clean(json.loads(text), 1)
    except RecursionError:
        raise Rejected(TOO_INTRICATE) from None
    except ValueError as error:
        raise Rejected(f"That is not valid JSON: {error}.") from None


def _has_too_many_values(text: str) -> bool:
    """Counted before parsing, as a request full of `{}` would take thirty times its size in memory."""
    most_quotes = 4 * MAX_VALUES
    parts = text.replace("\\\\", "").replace('\\"', "").split('"', most_quotes)
    outside_strings = "".join(parts[::2])
    return len(parts) > most_quotes or sum(map(outside_strings.count, ",[{")) > MAX_VALUES


def _clean(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise Rejected(TOO_INTRICATE)
    if isinstance(value, dict):
        return {storable(key): _clean(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_clean(item, depth + 1) for item in value]
    return storable(value) if isinstance(value, str) else value


def describe(faults: list[ErrorDetails] | list[dict[str, Any]]) -> str:
    """A validation error in a line."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))[:100] or 'value'}: {fault['msg']}" for fault in faults[:5]
    )
