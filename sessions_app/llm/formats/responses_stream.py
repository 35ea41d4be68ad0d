"""Replies from OpenAI's Responses API."""

from dataclasses import dataclass, field
from typing import Any

from sessions_app.common.strings import Json, storable, to_json
from sessions_app.llm.reader import Listener, Reader, reported_cost, token_count
from sessions_app.llm.request import Request
from sessions_app.llm.types import Refused, ToolCall, Usage

from .responses_request import PARAGRAPH_BREAK, StoredItem

_TYPE_OF_DELTA = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.function_call_arguments.delta": "function_call",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")


@dataclass(slots=True)
class _OutputItem:
    fields: Json
    pieces: list[str] = field(default_factory=list)  # of its text, summary or arguments
    part: object = None  # the part of a summary that the last piece was of
    break_length: int = 0  # of the blank line that was put before its first piece
    is_done: bool = False


class ResponsesReader(Reader):
    def __init__(self, request: Request, on_text: Listener, on_reasoning: Listener) -> None:
        super().__init__(request, on_text, on_reasoning)
        self._items: list[_OutputItem] = []
        self._by_place: dict[object, _OutputItem] = {}
        self._shown_types: set[str] = set()

    @property
    def has_begun(self) -> bool:
        return bool(self._items) or super().has_begun

    def read_event(self, event: Any) -> None:
        kind = event.get("type")
        if kind in ("keepalive", "ping"):
            return
        self.events += 1
        if item_type := _TYPE_OF_DELTA.get(kind):
            item = self._item(event, event.get("item_id"), item_type)
            self._add(item, event["delta"], event.get("summary_index"))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            fields = event["item"]
            item = self._item(event, fields.get("id") or fields.get("call_id"), fields["type"])
            if kind.endswith("done"):
                self._complete(item, fields)
            else:
                item.fields = fields
        elif kind in _LAST_EVENTS:
            self.read_document(event["response"], kind.removeprefix("response."))
            self.done = True
        elif kind == "error" or event.get("error"):
            raise self.error_from(event)

    def read_document(self, document: Any, usual_status: str = "completed") -> None:
        self._read_usage(document.get("usage") or {})
        status = document.get("status") or usual_status
        if document.get("error") or status not in ("completed", "incomplete", "done"):
            raise self.error_from(document.get("error") or {"message": f"The response is {status}."})
        output = document.get("output") or []
        if not self._items:
            for index, fields in enumerate(output):
                self._item({"output_index": index}, None, fields["type"])
        if [item.fields["type"] for item in self._items] == [fields["type"] for fields in output]:
            for item, fields in zip(self._items, output, strict=True):
                # Some servers give the encrypted reasoning only here.
                if not item.is_done or (fields.get("encrypted_content") and not _is_reusable(item)):
                    self._complete(item, fields)
        reason = (document.get("incomplete_details") or {}).get("reason")
        # llama.cpp calls a reply completed even when the output limit has cut it.
        is_at_limit = self.usage.completion_tokens == self.request.endpoint.max_output_tokens
        self.stop_reason = (reason or "incomplete") if status == "incomplete" or is_at_limit else "completed"

    def conclude(self) -> tuple[list[ToolCall], Json, bool]:
        if self.stop_reason == "content_filter":
            raise Refused("The provider's content filter stopped the reply.")
        calls: list[ToolCall] = []
        stored: list[StoredItem] = []
        for item in self._items:
            fields, kept = item.fields, StoredItem(type=item.fields["type"])
            if fields["type"] == "function_call":
                arguments = fields.get("arguments") if item.is_done else None
                pieces = [arguments if isinstance(arguments, str) else to_json(arguments)]
                call_id = str(fields.get("call_id") or "")
                calls.append(self.call(call_id, fields["name"], pieces if arguments else item.pieces))
            elif fields["type"] == "message":
                kept["length"] = len(storable("".join(item.pieces)))
                if fields.get("phase"):
                    kept["phase"] = fields["phase"]
            elif fields["type"] == "reasoning" and _is_reusable(item):
                # It is kept as JSON text, in which even a NUL is stored unchanged.
                names = ("type", "id", "summary", "content", "encrypted_content")
                kept["json"] = to_json(
                    {"summary": []} | {key: fields[key] for key in names if fields.get(key)}
                )
            else:
                continue
            if fields.get("id") and "json" not in kept:
                kept["id"] = fields["id"]
            stored.append(kept)
        is_needed = any("json" in kept or "phase" in kept for kept in stored)
        return calls, {"items": stored} if is_needed else {}, self.stop_reason != "completed"

    def _item(self, event: Json, item_id: object, item_type: str) -> _OutputItem:
        """The item that an event is about. Some servers give no index, and others a new id every time."""
        place = (event.get("output_index", item_id), item_type)
        if place[0] is None and self._items and self._items[-1].fields["type"] == item_type:
            return self._items[-1]
        if not (item := self._by_place.get(place)):
            item = self._by_place[place] = _OutputItem({"type": item_type})
            self._items.append(item)
            self.count(0, len(self._items))
        return item

    def _add(self, item: _OutputItem, piece: str, part: object = None) -> None:
        if not piece:
            return
        kind = item.fields["type"]
        if kind == "function_call":
            self.count(len(piece))
        else:
            if kind in self._shown_types and (not item.pieces or part != item.part):
                piece, item.break_length = PARAGRAPH_BREAK + piece, len(PARAGRAPH_BREAK)
            self._shown_types.add(kind)
            (self.text if kind == "message" else self.reasoning).fresh.append(piece)
        item.pieces.append(piece)
        item.part = part

    def _complete(self, item: _OutputItem, fields: Json) -> None:
        """Take an item's final form, and show any of its text that was not streamed."""
        item.fields, item.is_done = fields, True
        if fields["type"] == "message":
            text = "".join(
                part.get("text") or part.get("refusal") or "" for part in fields.get("content") or ()
            )
            streamed = "".join(item.pieces)[item.break_length :]
            self._add(item, text[len(streamed) :] if text.startswith(streamed) else "")
        elif fields["type"] == "reasoning" and not item.pieces:
            for number, part in enumerate(fields.get("summary") or fields.get("content") or ()):
                self._add(item, part.get("text") or "", number)

    def _read_usage(self, usage: Json) -> None:
        details = usage.get("input_tokens_details") or {}
        prompt = token_count(usage.get("input_tokens"))
        cached = min(prompt, token_count(details.get("cached_tokens")))
        written = min(prompt - cached, token_count(details.get("cache_write_tokens")))
        # Some servers bill reasoning, but count it only in the total.
        rest = token_count(usage.get("total_tokens")) - prompt if prompt else 0
        completion = max(token_count(usage.get("output_tokens")), rest)
        self.usage = Usage(prompt, completion, cached, written, cost=reported_cost(usage))


def _is_reusable(item: _OutputItem) -> bool:
    """Whether a reasoning item holds its reasoning. With only an id, it points at what was never stored."""
    is_whole = item.is_done and item.fields.get("status") != "incomplete"
    return is_whole and bool(item.fields.get("encrypted_content") or item.fields.get("content"))
