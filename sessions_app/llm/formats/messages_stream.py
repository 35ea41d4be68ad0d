"""Replies from Anthropic's Messages API."""

from dataclasses import dataclass, field
from typing import Any

from sessions_app.common.strings import Json, storable, to_json
from sessions_app.llm.reader import Listener, Reader, reported_cost, token_count
from sessions_app.llm.request import Request
from sessions_app.llm.types import Refused, ToolCall, Transient, Usage

_TRUNCATED = {"max_tokens", "model_context_window_exceeded", "pause_turn"}
_PIECE_OF_DELTA = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


@dataclass(slots=True)
class _Block:
    start: Json
    pieces: list[str] = field(default_factory=list)


class MessagesReader(Reader):
    def __init__(self, request: Request, on_text: Listener, on_reasoning: Listener) -> None:
        super().__init__(request, on_text, on_reasoning)
        self._blocks: list[_Block] = []
        self._by_index: dict[int, _Block] = {}
        self._counts: dict[str, int] = {}
        self._explanation = ""

    def read_event(self, event: Any) -> None:
        kind = event.get("type")
        if kind == "ping":
            return
        self.events += 1
        if kind == "content_block_delta":
            self._read_delta(event["index"], event["delta"])
        elif kind == "content_block_start":
            self._start_block(event["index"], event["content_block"])
        elif kind == "message_start":
            self._read_message(event["message"])
        elif kind == "message_delta":
            self._read_stop(event["delta"])
            self._read_usage(event)
        elif kind == "message_stop":
            self.done = True
        elif kind == "error" or event.get("error") or (kind is None and "message" in event):
            raise self.error_from(event)

    def read_document(self, document: Any) -> None:
        if document.get("error"):
            raise self.error_from(document)
        self._read_message(document)

    def conclude(self) -> tuple[list[ToolCall], Json, bool]:
        if self.stop_reason == "refusal":
            raise Refused(f"The model declined to answer. {self._explanation}")
        if self.stop_reason == "schema_enforcement_failed":
            raise Transient("The model's reply did not match its tool's schema.")
        truncated = self.stop_reason in _TRUNCATED
        calls: list[ToolCall] = []
        layout: list[tuple[str, object]] = []
        for block in self._blocks:
            start, kind = block.start, block.start["type"]
            cut = truncated and block is self._blocks[-1]
            if kind == "text":
                layout.append(("text", len(storable("".join(block.pieces)))))
            elif kind == "tool_use":
                given = start.get("input") or {}
                arguments = block.pieces or ([] if cut and not given else [to_json(given)])
                layout.append(("call", len(calls)))
                calls.append(self.call(str(start.get("id") or ""), start["name"], arguments))
            # Thinking is kept as JSON text, in which even a NUL is stored unchanged.
            elif kind == "redacted_thinking":
                layout.append(("thinking", to_json(start)))
            elif kind == "thinking" and (start.get("signature") or not cut):
                layout.append(("thinking", to_json(start | {"thinking": "".join(block.pieces)})))
        if not any(kind == "thinking" for kind, _ in layout):
            return calls, {}, truncated
        return calls, {"blocks": layout, "after": self.request.fingerprint}, truncated

    def _read_message(self, message: Json) -> None:
        for index, block in enumerate(message.get("content") or ()):
            self._start_block(index, block)
        self._read_stop(message)
        self._read_usage(message)

    def _start_block(self, index: int, start: Json) -> None:
        block = self._by_index[index] = _Block(start)
        self._blocks.append(block)
        self.count(0, len(self._blocks))
        if start["type"] in ("text", "thinking"):
            self._add(block, start["type"], start.get(start["type"]))

    def _read_delta(self, index: int, delta: Json) -> None:
        if name := _PIECE_OF_DELTA.get(delta["type"]):
            self._add(self._by_index[index], name, delta[name])
        elif delta["type"] == "signature_delta":
            self._by_index[index].start["signature"] = delta["signature"]

    def _add(self, block: _Block, name: str, piece: str | None) -> None:
        if not piece:
            return
        block.pieces.append(piece)
        if name == "partial_json":
            self.count(len(piece))
        else:
            (self.text if name == "text" else self.reasoning).fresh.append(piece)

    def _read_stop(self, fields: Json) -> None:
        if reason := fields.get("stop_reason"):
            self.stop_reason = reason.lower()
            self._explanation = (fields.get("stop_details") or {}).get("explanation") or ""

    def _read_usage(self, fields: Json) -> None:
        """Update the usage. Counts are running totals, and `input_tokens` leaves out the cache's share."""
        usage = fields.get("usage") or {}
        for name, value in (usage | (usage.get("cache_creation") or {})).items():
            if token_count(value):
                self._counts[name] = token_count(value)
        count = self._counts.get
        read, written = count("cache_read_input_tokens", 0), count("cache_creation_input_tokens", 0)
        prompt, for_long = count("input_tokens", 0) + read + written, count("ephemeral_1h_input_tokens", 0)
        self.usage = Usage(
            prompt, count("output_tokens", 0), read, written, min(written, for_long), reported_cost(usage)
        )
