"""A model request that is encoded a turn at a time: the part that all formats share."""

import copy
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

from sessions_app.common.strings import Json
from sessions_app.llm import request_pictures as pictures
from sessions_app.llm import wire
from sessions_app.llm.adjustments import Adjustment, Adjustments
from sessions_app.llm.encoded_tools import encode_tools
from sessions_app.llm.types import Endpoint, Part, ToolSpec, Turn

# The fields of a body that a stored model's extra fields may not replace.
OWN_FIELDS = ("model", "stream", "store", "system", "messages", "input", "tools")
_CACHE_MARKER = b',"cache_control":{"type":"ephemeral"}'
_LONG_CACHE_MARKER = b',"cache_control":{"type":"ephemeral","ttl":"1h"}'


class _PieceWithPictures(NamedTuple):
    position: int
    picture_count: int
    picture_bytes: int
    size: int  # that it adds to the request's
    if_unseen: bytes  # what takes its place for a model that cannot see
    if_too_many: bytes


class Request(ABC):
    """Keeps the history as pieces of JSON, so that each turn is encoded once and always to the same bytes."""

    opaque_tag: ClassVar[str]  # stored with replies, so it must never change
    has_prefix_cache: ClassVar[bool] = True  # on every server of this format

    def __init__(self, endpoint: Endpoint, system: str, tools: list[ToolSpec]) -> None:
        self.endpoint = endpoint
        self.tools = encode_tools(tools, self.describe_tool)
        self.is_claude = "claude" in endpoint.name.lower()
        self.adjustments: Adjustments = frozenset()  # those that this conversation has been found to need
        self.size = len(self.tools.encoded)  # in bytes, with each picture as text of the same price
        self.fingerprint = zlib.crc32(self.tools.encoded)
        self._pieces: list[bytes] = []
        self._comma = b""  # before the next message
        self._last_role = ""
        self._with_pictures: list[_PieceWithPictures] = []
        self._with_reasoning: dict[int, bool] = {}  # by position: whether the history before it has changed
        # The pieces that a cache marker goes before: after the system prompt, the previous request and this.
        self._marked: dict[str, int] = {}
        self._start(system)
        # Of the tools and the system prompt, which sibling agents share.
        self.prefix_size, self.prefix_key = self.size, f"retinue-{self.fingerprint:08x}"

    @staticmethod
    @abstractmethod
    def paths(base_path: str) -> tuple[str, str]:
        """Where calls go and where models are listed, relative to the base URL."""

    @staticmethod
    @abstractmethod
    def describe_tool(name: str, description: str, schema: Json) -> Json: ...

    @staticmethod
    def headers(key: str, use_other_header: bool) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def _start(self, system: str) -> None:
        """Add the system prompt, and open the list of messages."""

    @abstractmethod
    def _add_assistant_turn(self, turn: Turn, opaque: Json) -> None: ...

    @abstractmethod
    def _add_input_turn(self, turn: Turn) -> None:
        """Add a user's turn or a tool's."""

    @abstractmethod
    def _settings(self, adjustments: Adjustments) -> Json:
        """The body's fields other than the model, the tools and the history."""

    def _without_reasoning(self, piece: bytes) -> bytes:
        return piece

    @property
    def model_tag(self) -> str:
        return f"{self.opaque_tag}:{self.endpoint.name}"

    @property
    def repeats_empty_replies(self) -> bool:
        """Whether the same request would get an empty reply again. With most models, one comes by chance."""
        return self.is_claude

    def append(self, turn: Turn) -> None:
        if turn.role == "assistant":
            if "this" in self._marked:  # a cache looks only 20 blocks back, and a wide round adds more
                self._marked["previous"] = self._marked["this"]
            # Any other model would refuse these fields.
            self._add_assistant_turn(turn, turn.opaque if turn.opaque.get("model") == self.model_tag else {})
        else:
            self._add_input_turn(turn)
        self._last_role = turn.role

    def copy(self) -> Self:
        """A request that can be added to without changing this one."""
        other = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, list | dict | set):
                setattr(other, name, value.copy())
        return other

    def body(self, adjustments: Adjustments = frozenset(), long_cache: bool = False) -> bytes:
        return b"".join(self.body_pieces(adjustments, long_cache))

    def body_pieces(self, adjustments: Adjustments, long_cache: bool) -> list[bytes]:
        settings = {"model": self.endpoint.name, "stream": True, **self._settings(adjustments)}
        head = wire.encode(_merged(settings, self.endpoint.extra_body))[:-1]
        pieces = self._adjusted_pieces(adjustments)
        if Adjustment.NO_CACHE_MARKERS not in adjustments:
            is_long = long_cache and Adjustment.NO_LONG_CACHE not in adjustments
            for position in set(self._marked.values()):
                pieces[position] = (_LONG_CACHE_MARKER if is_long else _CACHE_MARKER) + pieces[position]
        return [head, b",", self.tools.encoded, *pieces, b"]}"]

    def _adjusted_pieces(self, adjustments: Adjustments) -> list[bytes]:
        pieces = self._pieces.copy()
        if Adjustment.NO_PICTURES in adjustments:
            for piece in self._with_pictures:
                pieces[piece.position] = piece.if_unseen
        elif Adjustment.LATEST_PICTURES_ONLY in adjustments:
            for piece in self._with_pictures[:-1]:
                pieces[piece.position] = piece.if_too_many
        if Adjustment.NO_PAST_REASONING in adjustments or Adjustment.NO_STALE_REASONING in adjustments:
            for position, is_stale in self._with_reasoning.items():
                if is_stale or Adjustment.NO_PAST_REASONING in adjustments:
                    pieces[position] = self._without_reasoning(pieces[position])
        return pieces

    def _add(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self.size += len(piece)
        self.fingerprint = zlib.crc32(piece, self.fingerprint)

    def _add_message(self, encoded: bytes) -> None:
        self._add(self._comma + encoded)
        self._comma = b","

    def _add_marked(self, closing: bytes, place: str = "this") -> None:
        """Add the bytes that close a block, before which a cache marker can go."""
        self._marked[place] = len(self._pieces)
        self._add(closing)

    def _add_parts(self, parts: list[Part], encode: Callable[[list[Part]], bytes]) -> None:
        """Add a message that may hold pictures. `encode` writes it from its parts."""
        if not pictures.pictures_in(parts):
            return self._add_message(encode(parts))
        if not self.endpoint.sees_pictures:
            return self._add_message(encode(pictures.in_words(parts, pictures.CANNOT_SEE)))
        unseen, too_many = (
            self._comma + encode(pictures.in_words(parts, reason))
            for reason in (pictures.CANNOT_SEE, pictures.TOO_MANY)
        )
        parts = pictures.within_limits(parts)
        shown, size_before = pictures.pictures_in(parts), self.size
        patch = pictures.CLAUDE_PATCH if self.is_claude else pictures.OTHER_PATCH
        self._add_message(encode(parts))
        base64_bytes = sum(len(picture["data"]) for picture in shown)
        self.size += sum(pictures.picture_size(picture, patch) for picture in shown) - base64_bytes
        position, size = len(self._pieces) - 1, self.size - size_before
        self._with_pictures.append(
            _PieceWithPictures(position, len(shown), base64_bytes, size, unseen, too_many)
        )
        return self._drop_old_pictures()

    def _drop_old_pictures(self) -> None:
        """Once past a limit, go down to half of it: each change to the history costs a cache miss."""
        if self._pictures_share() > 1:
            while self._pictures_share() > 0.5 and len(self._with_pictures) > 1:
                oldest = self._with_pictures.pop(0)
                self._pieces[oldest.position] = oldest.if_too_many
                self.size += len(oldest.if_too_many) - oldest.size
            self._with_reasoning = dict.fromkeys(self._with_reasoning, True)

    def _pictures_share(self) -> float:
        return max(
            sum(piece.picture_count for piece in self._with_pictures) / pictures.MOST_PICTURES,
            sum(piece.picture_bytes for piece in self._with_pictures) / pictures.MOST_BYTES,
        )


def text_or_stand_in(parts: list[Part]) -> str:
    """The text of the parts, which is never blank."""
    text = "".join([part["text"] for part in parts if part["type"] == "text"])
    return text if text.strip() else wire.NO_TEXT


def visible_parts(parts: list[Part]) -> list[Part]:
    """The parts of a message that has pictures, less any blank text, which providers refuse."""
    return [part for part in parts if part["type"] == "picture" or part["text"].strip()]


def _merged(fields: Json, extra: Json) -> Json:
    """The fields with the extra ones laid over them. Objects are merged, and null removes a field."""
    for name, value in extra.items():
        if isinstance(value, dict) and isinstance(fields.get(name), dict):
            value = _merged(fields[name], value)
        fields[name] = value
        if value is None:
            del fields[name]
    return fields
