"""JSON and names in the forms that providers accept."""

import json
import re
import zlib
from typing import Any

import orjson

from sessions_app.common.strings import to_json

NO_TEXT = "(no text)"  # sent where a provider refuses an empty message
BYTES_PER_TOKEN = 4

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]+")
_ODD_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")


def encode(value: Any) -> bytes:
    return to_json(value).encode()


def decode(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        # orjson refuses half a surrogate pair, invalid UTF-8 and raw control characters. Servers send them.
        return json.loads(data.decode(errors="replace"), strict=False)


def plain_name(name: str, longest: int = 64) -> str:
    """A tool name or call id in the alphabet that providers allow. Different names stay different."""
    if len(name) <= longest and _PLAIN_NAME.fullmatch(name):
        return name
    checksum = zlib.crc32(name.encode(errors="replace"))
    return f"{_ODD_CHARACTER.sub('_', name[: longest - 9])}_{checksum:08x}"
