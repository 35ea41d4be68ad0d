"""A request to Anthropic's Messages API."""

from functools import lru_cache, partial

import orjson

from sessions_app.common.strings import Json
from sessions_app.llm import wire
from sessions_app.llm.adjustments import Adjustment, Adjustments
from sessions_app.llm.encoded_tools import EncodedTools
from sessions_app.llm.request import Request, text_or_stand_in, visible_parts
from sessions_app.llm.request_pictures import pictures_in
from sessions_app.llm.types import Part, ToolCall, Turn

ANTHROPIC_VERSION = "2026-10-21"
# The API requires an output limit, and refuses one above the model's own.
CLAUDE_OUTPUT_LIMIT, SHORT_OUTPUT_LIMIT = 64_000, 8_192
_CLOSE_BLOCK, _CLOSE_MESSAGE = b"}", b"}]}"


class MessagesRequest(Request):
    opaque_tag = "anthropic"

    @staticmethod
    def paths(base_path: str) -> tuple[str, str]:
        version = "" if base_path.endswith("/v1") else "/v1"
        return f"{version}/messages", f"{version}/models?limit=1000"

    @staticmethod
    def headers(key: str, use_other_header: bool) -> dict[str, str]:
        """The key goes as a bearer token, or else as `x-api-key`. Claude on AWS refuses both together."""
        credential = {"x-api-key": key} if key and use_other_header else Request.headers(key, False)
        return {"anthropic-version": ANTHROPIC_VERSION, **credential}

    @staticmethod
    def describe_tool(name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    @property
    def repeats_empty_replies(self) -> bool:
        return True

    def _start(self, system: str) -> None:
        if system.strip():
            self._add(_open_system(system))
            self._add_marked(b"}],", "system")  # this marker covers the tools too
        self._add(b'"messages":[')

    def _settings(self, adjustments: Adjustments) -> Json:
        endpoint = self.endpoint
        is_long = self.is_claude and Adjustment.SHORT_OUTPUT_LIMIT not in adjustments
        limit = CLAUDE_OUTPUT_LIMIT if is_long else SHORT_OUTPUT_LIMIT
        if endpoint.context_window:
            limit = min(limit, max(1, endpoint.context_window // 4))
        settings: Json = {"max_tokens": endpoint.max_output_tokens or limit}
        if self.is_claude and Adjustment.NO_REASONING_SUMMARY not in adjustments:
            # Newer models write their notes between calls in thinking blocks, which are otherwise empty.
            settings["thinking"] = {"type": "adaptive", "display": "summarized"}
        if endpoint.effort and Adjustment.NO_EFFORT not in adjustments:
            settings["output_config"] = {"effort": endpoint.effort}
        return settings

    def _add_input_turn(self, turn: Turn) -> None:
        opening = b'{"role":"user","content":['
        if turn.role == self._last_role == "tool":  # one round's results share a message
            self._pieces[-1], opening = _CLOSE_BLOCK, b""
        self._add_parts(turn.parts, partial(_open_input, opening, turn))
        self._add_marked(_CLOSE_MESSAGE)

    def _add_assistant_turn(self, turn: Turn, opaque: Json) -> None:
        if "blocks" in opaque:
            self._with_reasoning[len(self._pieces)] = opaque.get("after") != self.fingerprint
        self._add_message(
            wire.encode({"role": "assistant", "content": _assistant_blocks(turn, opaque, self.tools)})
        )

    def _without_reasoning(self, piece: bytes) -> bytes:
        start = piece.index(b"{")
        message = orjson.loads(piece[start:])
        message["content"] = [block for block in message["content"] if "thinking" not in block["type"]]
        return piece[:start] + orjson.dumps(message)


def _assistant_blocks(turn: Turn, opaque: Json, tools: EncodedTools) -> list[object]:
    """Put the text and the calls back among the thinking blocks, in the order that they came in."""
    blocks: list[object] = []
    text, text_used, calls_used = turn.text, 0, 0
    uses = [_tool_use(call, tools) for call in turn.tool_calls]
    for kind, value in opaque.get("blocks", ()):
        if kind == "thinking":
            blocks.append(orjson.Fragment(value))
        elif kind == "text":
            blocks += _text_blocks(text[text_used : text_used + value])
            text_used += value
        else:
            blocks += uses[calls_used : calls_used + 1]
            calls_used += 1
    blocks += _text_blocks(text[text_used:])
    blocks += uses[calls_used:]
    if not blocks or isinstance(blocks[-1], orjson.Fragment):  # it may neither be empty nor end in thinking
        blocks += _text_blocks(wire.NO_TEXT)
    return blocks


def _text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _tool_use(call: ToolCall, tools: EncodedTools) -> Json:
    name, arguments = tools.as_sent(call)
    return {
        "type": "tool_use",
        "id": wire.plain_name(call["id"]),
        "name": name,
        "input": orjson.Fragment(arguments),
    }


def _open_input(opening: bytes, turn: Turn, parts: list[Part]) -> bytes:
    """A user's turn or a tool's, with its last block left open for a cache marker."""
    blocks = [_block(part) for part in visible_parts(parts)] if pictures_in(parts) else []
    if turn.role == "tool":
        result = {"type": "tool_result", "tool_use_id": wire.plain_name(turn.tool_call_id)}
        failure = {"is_error": True} if turn.is_error and not blocks else {}  # an error may hold only text
        blocks = [{**result, "content": blocks or text_or_stand_in(parts), **failure}]
    return opening + wire.encode(blocks or _text_blocks(text_or_stand_in(parts)))[1:-2]


def _block(part: Part) -> Json:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    source = {"type": "base64", "media_type": part["media_type"], "data": part["data"]}
    return {"type": "image", "source": source}


@lru_cache(maxsize=256)
def _open_system(system: str) -> bytes:
    return b'"system":[{"type":"text","text":' + wire.encode(system)
