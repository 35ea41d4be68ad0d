"""A request to OpenAI's Responses API. It is stateless: the whole history goes with it."""

from functools import lru_cache, partial
from typing import Literal, TypedDict

import orjson

from sessions_app.common.strings import Json
from sessions_app.llm import wire
from sessions_app.llm.adjustments import Adjustment, Adjustments
from sessions_app.llm.encoded_tools import EncodedTools
from sessions_app.llm.providers import is_openai_address
from sessions_app.llm.request import Request, text_or_stand_in, visible_parts
from sessions_app.llm.request_pictures import data_url, pictures_in
from sessions_app.llm.types import Part, ToolCall, Turn

PARAGRAPH_BREAK = "\n\n"  # between the messages of one reply
_CACHE_BREAKPOINT = b',"prompt_cache_breakpoint":{"mode":"explicit"}'
_LONGEST_CALL_ID = 64


class StoredItem(TypedDict, total=False):
    """One item of a reply, as `opaque["items"]` keeps it. Text and calls themselves are kept in the turn."""

    type: Literal["reasoning", "message", "function_call"]
    id: str
    json: str  # a reasoning item, whole
    length: int  # of a message's share of the text
    phase: str


class ResponsesRequest(Request):
    opaque_tag = "responses"

    @staticmethod
    def paths(base_path: str) -> tuple[str, str]:
        return "/responses", "/models"

    @staticmethod
    def describe_tool(name: str, description: str, schema: Json) -> Json:
        # Unless it is turned off, strict mode may make every optional argument a required one.
        tool = {"type": "function", "name": name, "description": description}
        return {**tool, "parameters": schema, "strict": False}

    def _start(self, system: str) -> None:
        self._add(b'"input":[')
        self._system_end = 0
        if system.strip():  # not as `instructions`, which some models put after the input, and do not cache
            self._add_message(_open_system(system))
            self._system_end = len(self._pieces) if is_openai_address(self.endpoint.base_url) else 0
            self._add(b"}]}")

    def _settings(self, adjustments: Adjustments) -> Json:
        settings: Json = {"store": False}
        if self.endpoint.max_output_tokens:
            settings["max_output_tokens"] = self.endpoint.max_output_tokens
        if Adjustment.NO_ENCRYPTED_REASONING not in adjustments:
            settings["include"] = ["reasoning.encrypted_content"]
        if Adjustment.NO_REASONING_SUMMARY not in adjustments:
            settings["reasoning"] = {"summary": "auto"}
        if self.endpoint.effort and Adjustment.NO_EFFORT not in adjustments:
            settings.setdefault("reasoning", {})["effort"] = self.endpoint.effort
        if Adjustment.NO_CACHE_KEY not in adjustments:
            settings["prompt_cache_key"] = self.prefix_key
        return settings

    def _adjusted_pieces(self, adjustments: Adjustments) -> list[bytes]:
        pieces = super()._adjusted_pieces(adjustments)
        # OpenAI's newer models cache only up to a breakpoint. The one that they add is past the task,
        # so siblings need this one to share the tools and the system prompt.
        if self._system_end and Adjustment.NO_CACHE_MARKERS not in adjustments:
            pieces[self._system_end] = _CACHE_BREAKPOINT + pieces[self._system_end]
        return pieces

    def _add_input_turn(self, turn: Turn) -> None:
        self._add_parts(turn.parts, partial(_input_item, turn))

    def _add_assistant_turn(self, turn: Turn, opaque: Json) -> None:
        items = _output_items(turn, opaque.get("items", []), self.tools)
        if any(item["type"] == "reasoning" for item in items):
            self._with_reasoning[len(self._pieces)] = False
        else:
            items = _without_ids(items)
        self._add_message(wire.encode(items)[1:-1])

    def _without_reasoning(self, piece: bytes) -> bytes:
        start = piece.index(b"{")
        items = [item for item in orjson.loads(b"[%b]" % piece[start:]) if item["type"] != "reasoning"]
        return piece[:start] + orjson.dumps(_without_ids(items))[1:-1]


def _output_items(turn: Turn, stored: list[StoredItem], tools: EncodedTools) -> list[Json]:
    """Put the text and the calls back among the reasoning items, in the order that they came in."""
    items: list[Json] = []
    text, calls = turn.text, iter(turn.tool_calls)
    for item in stored:
        if item["type"] == "reasoning":
            items.append(orjson.loads(item["json"]))
        elif item["type"] == "message":
            items += _messages(text[: item["length"]].removeprefix(PARAGRAPH_BREAK), item)
            text = text[item["length"] :]
        elif call := next(calls, None):
            items.append(_function_call(call, item, tools))
    items += _messages(text, {})
    items += [_function_call(call, {}, tools) for call in calls]
    while items and items[-1]["type"] == "reasoning":  # it is refused unless what it led to follows it
        items.pop()
    return items or _messages(wire.NO_TEXT, {})


def _messages(text: str, stored: StoredItem) -> list[Json]:
    if not text.strip():
        return []
    message: Json = {"type": "message", "role": "assistant", "content": text}
    if "id" in stored:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message |= {"content": content, "id": stored["id"], "status": "completed"}
    return [message | ({"phase": stored["phase"]} if "phase" in stored else {})]


def _function_call(call: ToolCall, stored: StoredItem, tools: EncodedTools) -> Json:
    name, arguments = tools.as_sent(call)
    return {
        "type": "function_call",
        "call_id": _call_id(call["id"]),
        "name": name,
        "arguments": arguments,
        **({"id": stored["id"]} if "id" in stored else {}),
    }


def _without_ids(items: list[Json]) -> list[Json]:
    """An item that has its id is refused without the reasoning item that came before it."""
    for item in items:
        if item.pop("id", None) and item["type"] == "message":
            item["content"] = item["content"][0]["text"]
            del item["status"]
    return items


def _input_item(turn: Turn, parts: list[Part]) -> bytes:
    content = [_content_part(part) for part in visible_parts(parts)] if pictures_in(parts) else None
    if turn.role == "tool":
        result = {"type": "function_call_output", "call_id": _call_id(turn.tool_call_id)}
        return wire.encode({**result, "output": content or text_or_stand_in(parts)})
    return wire.encode({"type": "message", "role": "user", "content": content or text_or_stand_in(parts)})


def _content_part(part: Part) -> Json:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}


def _call_id(call_id: str) -> str:
    return call_id if len(call_id) <= _LONGEST_CALL_ID else wire.plain_name(call_id, _LONGEST_CALL_ID)


@lru_cache(maxsize=256)
def _open_system(system: str) -> bytes:
    return b'{"type":"message","role":"system","content":[{"type":"input_text","text":' + wire.encode(system)
