"""What a server and a runner say to each other. Neither trusts the other.

The server keeps sending `open`, the list of all the calls that stand. A runner asks to `take` one, is
sent the `call`, and sends its `answer`. It stops a call that has left the list. Everything may be said
again after a reconnect.

`open` also lists the commands that should go on running, and a runner kills any other background process.
It sends their `output` as it comes, and a `report` for the database.

Both must be of one release, which the handshake's subprotocol names. A server of another accepts with no
subprotocol, sends its `version`, and hangs up.
"""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, get_type_hints

import orjson
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from sessions_app.common.json_input import describe
from sessions_app.common.release import VERSION
from sessions_app.common.strings import Json, to_json

PATH = "/ws/runner/"
SUBPROTOCOL = f"retinue-{VERSION}"
CREDENTIAL_ENDED = 4401
PIECE, LARGEST_MESSAGE = 1 << 18, 64 << 20
MORE, LAST = b"+", b"."


Id = Annotated[int, Field(ge=0, lt=2**63)]
Version = Annotated[str, Field(pattern=r"^[0-9A-Za-z.+]{1,40}$")]


class Offer(TypedDict):
    id: Id
    workspace: str
    computer: str  # empty while the session has none
    holder: str  # the runner process that has taken it


class Take(TypedDict):
    offer: Offer
    folder: str


class OperationRequest(TypedDict):
    id: Id
    workspace: str
    operation: str
    arguments: Json


class Malformed(ValueError):
    pass


def frames(message: Json) -> Iterator[bytes]:
    """Cut a message into small frames, so that it passes the socket's limit and pings get through."""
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


_adapter = cache(TypeAdapter)


@cache
def annotations_of(function: object) -> dict[str, Any]:
    return get_type_hints(function, include_extras=True)


def checked(value: Any, shape: Any) -> Any:
    """Return `value`, less any keys that its shape lacks, or raise Malformed."""
    try:
        return _adapter(shape).validate_python(value, strict=True)
    except ValidationError as error:
        raise Malformed(f"a value is not valid ({describe(error.errors())})") from None
