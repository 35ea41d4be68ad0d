"""A request's body that is written a few pieces at a time."""

from aiohttp.abc import AbstractStreamWriter
from aiohttp.payload import Payload

PIECES_PER_WRITE = 200


class PiecedBody(Payload):
    """Joining a long history whole takes fresh memory in every round, which costs more than sending it."""

    _autoclose = True
    is_sent = False  # all of it has been handed to a connection

    def __init__(self, pieces: list[bytes]) -> None:
        super().__init__(pieces)
        self._size = sum(map(len, pieces))

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return b"".join(self._value).decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        for start in range(0, len(self._value), PIECES_PER_WRITE):
            await writer.write(b"".join(self._value[start : start + PIECES_PER_WRITE]))
        self.is_sent = True
