"""Turns the bytes of a response into a reply: the part that all formats share."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sessions_app.common.strings import Json, storable, storable_json, to_json
from sessions_app.llm import errors, wire
from sessions_app.llm.request import Request
from sessions_app.llm.types import EmptyReply, ProviderError, Refused, Reply, ToolCall, Transient, Usage

Listener = Callable[[str], None] | None

# The longest real replies, of 128,000 tokens, are about 0.5 million characters in 40 MB of events.
LONGEST_LINE = 16 << 20
LONGEST_STREAM = 256 << 20
LONGEST_REPLY = 8_000_000
MOST_CALLS = 20_000

# What reading JSON of the wrong shape raises. Catching these costs less than checking every chunk.
_WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
_MALFORMED = "The provider sent a malformed reply."


def token_count(value: Any) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 1 << 30 else 0


def reported_cost(usage: Json) -> float | None:
    """The cost in USD that a gateway such as OpenRouter puts in the usage."""
    # With the user's own key for the vendor, `cost` is only the gateway's fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else 0
    amounts: list[Any] = [usage.get("cost"), upstream]
    return float(sum(amounts)) if all(type(n) in (int, float) and 0 <= n < 1e6 for n in amounts) else None


class StreamedText:
    """Streamed text, handed on in storable pieces that add up to the whole."""

    __slots__ = ("fresh", "listener", "pieces")

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.fresh: list[str] = []
        self.pieces: list[str] = []

    def take(self, last: bool = False) -> str:
        piece = "".join(self.fresh)
        self.fresh.clear()
        if not last and "\ud800" <= piece[-1:] <= "\udbff":  # its other half may be next
            self.fresh.append(piece[-1])
            piece = piece[:-1]
        self.pieces.append(piece := storable(piece))
        return piece


class Reader(ABC):
    """Reads one response: server-sent events, or one JSON document from a server that ignores `stream`."""

    def __init__(self, request: Request, on_text: Listener, on_reasoning: Listener) -> None:
        self.request = request
        self.text, self.reasoning = StreamedText(on_text), StreamedText(on_reasoning)
        self.usage = Usage()
        self.stop_reason = ""
        self.done = False  # nothing more is to come
        self.accepted = False  # the provider has taken the request on, and so charges for it
        self.abandoned = False  # it has the whole request, and we hung up before its answer began
        self.from_ollama = False
        self.received = 0  # bytes
        self.events = 0  # keep-alives apart
        self._characters = 0
        self._is_document: bool | None = None  # unknown until the first visible byte
        self._unfinished = bytearray()
        self._data_lines = bytearray()  # of an event whose JSON spans several
        self._after_return = False

    @abstractmethod
    def read_event(self, event: Any) -> None: ...

    @abstractmethod
    def read_document(self, document: Any) -> None: ...

    @abstractmethod
    def conclude(self) -> tuple[list[ToolCall], Json, bool]:
        """The calls, the opaque fields and whether the reply is truncated, or raise for its stop reason."""

    def read_done(self) -> None:
        """Take the `[DONE]` that ends a stream."""
        self.done = True

    @property
    def has_begun(self) -> bool:
        """Whether the model has read the prompt, as shown by any output or usage."""
        return bool(self._characters or self.text.fresh or self.reasoning.fresh or self.usage.prompt_tokens)

    def feed(self, data: bytes) -> None:
        self.received += len(data)
        if self.received > LONGEST_STREAM or len(self._unfinished) + len(self._data_lines) > LONGEST_LINE:
            raise Refused("The provider's reply is too large to accept.")
        if self._is_document is None:
            data = (bytes(self._unfinished) + data).removeprefix(codecs.BOM_UTF8).lstrip()
            self._unfinished.clear()
            if not codecs.BOM_UTF8.startswith(data):
                self._is_document = data[0] in b"{["
        if self._is_document is not False:
            self._unfinished += data
            return
        try:
            self._read_lines(data)
        except _WRONG_SHAPE:
            raise Transient(_MALFORMED) from None
        self._hand_on()

    def finish(self) -> Reply:
        try:
            if self._is_document:
                self.read_document(wire.decode(bytes(self._unfinished)))
            elif not self.done:
                self._read_last_line()
            if not self.stop_reason:
                self.accepted = bool(self.events or not self.received)
                hint = "" if self.accepted else " Check that the base URL is that of an API."
                raise Transient(f"The provider's stream ended before the reply did.{hint}")
            calls, opaque, truncated = self.conclude()
            if opaque:
                opaque = storable_json({"model": self.request.model_tag, **opaque})
                to_json(opaque)  # raises for what could not be saved, such as endless nesting
        except _WRONG_SHAPE:
            raise Transient(_MALFORMED) from None
        self._hand_on(last=True)
        text, reasoning = "".join(self.text.pieces), "".join(self.reasoning.pieces)
        if not (calls or truncated or text.strip()):
            raise EmptyReply("The provider sent an empty reply.")
        if truncated and calls and not calls[-1]["arguments"].strip():
            # It was cut before its arguments, and must not run as if it had none.
            calls[-1]["arguments"] = "{"
        return Reply(text, reasoning, calls, self.usage_so_far(), opaque, truncated)

    def usage_so_far(self) -> Usage:
        """What the provider has reported, with an estimate for what it has not."""
        usage = replace(self.usage)
        if not usage.prompt_tokens:
            usage.prompt_tokens = self.request.size // wire.BYTES_PER_TOKEN + 1
        if not (usage.completion_tokens and self.stop_reason):  # a count from before the end is out of date
            counted = "".join([*self.text.pieces, *self.reasoning.pieces])
            text = "".join([counted, *map(str, self.text.fresh + self.reasoning.fresh)])
            size = self._characters - len(counted) + len(text.encode(errors="replace"))
            usage.completion_tokens = max(usage.completion_tokens, -(-size // wire.BYTES_PER_TOKEN))
        return usage

    def error_from(self, event: Any) -> ProviderError:
        """The error that came inside a 200. One that comes before any work is not charged for."""
        self.accepted = self.has_begun
        return errors.from_event(event)

    def call(self, call_id: str, name: str, arguments: list[str]) -> ToolCall:
        name, whole = self.request.tools.as_made(name, storable("".join(arguments)))
        return {"id": storable(call_id), "name": storable(name), "arguments": whole}

    def count(self, characters: int, calls: int = 0) -> None:
        self._characters += characters
        if self._characters > LONGEST_REPLY or calls > MOST_CALLS:
            raise Refused(f"The model's reply passed {LONGEST_REPLY:,} characters or {MOST_CALLS:,} calls.")

    def _read_lines(self, data: bytes) -> None:
        if self._after_return:
            data = data.removeprefix(b"\n")
        self._after_return = data.endswith(b"\r")
        lines = data.splitlines()
        rest = lines.pop() if lines and data[-1] not in b"\r\n" else b""
        if self._unfinished and lines:
            lines[0] = bytes(self._unfinished) + lines[0]
            self._unfinished.clear()
        self._unfinished += rest
        for line in lines:
            if self.done:
                break
            if line.startswith(b"data:"):
                self._read_data(line[5:])
            elif not line:
                if self._data_lines:
                    event = wire.decode(bytes(self._data_lines))
                    self._data_lines.clear()
                    self.read_event(event)
            elif line.startswith((b"error:", b'{"error"')):  # llama.cpp, and gateways that fail mid-stream
                raise self.error_from(wire.decode(line.removeprefix(b"error:")))

    def _read_data(self, data: bytes) -> None:
        if self._data_lines:
            self._data_lines += b"\n" + data
        elif data.startswith((b" {", b"{")) or data.lstrip().startswith(b"{"):
            try:
                event = wire.decode(data)
            except ValueError:
                self._data_lines += data
            else:
                self.read_event(event)
        elif data.strip() == b"[DONE]":
            self.read_done()

    def _read_last_line(self) -> None:
        try:
            self._read_lines(b"\n\n\n")
        except ValueError:  # it was cut, and the stop reason tells whether that matters
            return

    def _hand_on(self, last: bool = False) -> None:
        for text in (self.reasoning, self.text):
            if text.fresh:
                try:
                    piece = text.take(last)
                except TypeError:
                    raise Transient(_MALFORMED) from None
                self.count(len(piece))
                if piece and text.listener:
                    text.listener(piece)
