"""A tool call's arguments, read leniently for running it and written strictly for sending it back."""

import json
from typing import Any

import orjson

from sessions_app.common.strings import storable_json, to_json


def parse_arguments(text: str) -> Any:
    """The JSON value that the model meant. Blank text is `{}`, and strings may hold raw line breaks.

    Its strings are fit to store. Raises ValueError, whose message says what is wrong.
    """
    try:
        return storable_json(json.loads(text.strip() or "{}", strict=False))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def is_object(text: str) -> bool:
    """Whether the text is strictly a JSON object."""
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


def sendable_arguments(text: str) -> str:
    """The arguments as a strict JSON object, or else `{}`. Anything else gets every later request refused."""
    if is_object(text):
        return text
    try:
        value = parse_arguments(text)
        return to_json(value) if isinstance(value, dict) else "{}"
    except (ValueError, TypeError):  # orjson writes neither huge integers nor very deep nesting
        return "{}"
