"""What a server and a runner say to each other. Neither trusts the other.

The server keeps sending `open`, the list of all the calls that stand. A runner asks to `take` one, is
sent the `call`, and sends its `answer`. It stops a call that has left the list. Everything may be said
again after a reconnect.
"""

from collections.abc import Iterator
from functools import cache
from types import UnionType
from typing import Any, Literal, TypedDict, get_args, get_origin, get_type_hints, is_typeddict

import orjson

from sessions_app.common.strings import Json, to_json
from sessions_app.workspace.types import Change, Merge, Outcome, Survey

PATH = "/ws/runner/"
CREDENTIAL_ENDED = 4401
PIECE, LARGEST_MESSAGE = 1 << 18, 64 << 20
MORE, LAST = b"+", b"."

# All that a runner does: methods of Workspace, with what each returns.
OPERATIONS: dict[str, Any] = {
    "survey": Survey,
    "call": Outcome,
    "settle": Outcome,
    "preview": str,
    "isolate": type(None),
    "merge": Merge,
    "shelve": str,
    "undo": list[Change],
    "patch": str,
    "forget": type(None),
}


class Offer(TypedDict):
    id: int
    workspace: str
    computer: str  # empty while the session has none
    holder: str  # the runner process that has taken it


class Take(TypedDict):
    offer: Offer
    folder: str


class Call(TypedDict):
    id: int
    workspace: str
    operation: str
    arguments: Json


class Malformed(ValueError):
    pass


def frames(message: Json) -> Iterator[bytes]:
    """Small ones, so that any message passes the socket's limit, and pings get through in between."""
    data = to_json(message).encode()
    for start in range(0, len(data), PIECE):
        yield (MORE if start + PIECE < len(data) else LAST) + data[start : start + PIECE]


class Inbox:
    def __init__(self) -> None:
        self._data = bytearray()

    def add(self, frame: bytes) -> Json | None:
        """The message, if this frame ends one."""
        self._data += frame[1:]
        if len(self._data) > LARGEST_MESSAGE:
            raise Malformed("a message is too large")
        if frame[:1] == MORE:
            return None
        data, self._data = self._data, bytearray()
        try:
            return checked(orjson.loads(data), Json)
        except orjson.JSONDecodeError:
            raise Malformed("a message is not JSON") from None


hints = cache(get_type_hints)


def checked(value: Any, shape: Any) -> Any:
    """`value`, less any keys that its shape lacks. Before Python 3.12, pydantic refuses a TypedDict."""
    kind, inner = get_origin(shape) or shape, get_args(shape)
    if shape is Any or (kind is Literal and value in inner):
        return value
    if kind is UnionType:  # X | None
        return None if value is None else checked(value, inner[0])
    if is_typeddict(shape) and type(value) is dict:
        return {name: checked(value.get(name), part) for name, part in hints(shape).items()}
    if type(value) is not kind or (kind is int and not 0 <= value < 2**63):
        raise Malformed(f"a value is not a valid {kind.__name__ if isinstance(kind, type) else 'choice'}")
    if kind is list:
        return [checked(item, inner[0]) for item in value]
    if kind is dict:
        return {name: checked(item, inner[1]) for name, item in value.items()}
    return value
