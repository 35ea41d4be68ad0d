"""A request to Anthropic's Messages API, encoded a turn at a time."""

import zlib
from collections.abc import Container
from functools import lru_cache

import orjson

from sessions_app.common.strings import Json
from sessions_app.llm import wire
from sessions_app.llm.call_arguments import sendable_arguments
from sessions_app.llm.types import Endpoint, ToolCall, ToolSpec, Turn

_CACHE_MARKER = b',"cache_control":{"type":"ephemeral"}'
_OPEN_USER_MESSAGE = b'{"role":"user","content":['
_CLOSE_BLOCK, _CLOSE_MESSAGE = b"}", b"}]}"
# The API requires a limit, and refuses one above the model's own. The first prefix that matches decides.
_OUTPUT_LIMITS = (("claude-3-5", 8_192), ("claude-3-7", 32_000), ("claude-3", 4_096), ("claude", 32_000))
_OTHER_OUTPUT_LIMIT = 8_192


class AnthropicRequest:
    """The closing brace of each user block is a part of its own, so a cache marker can go before it."""

    def __init__(self, endpoint: Endpoint, system: str, tools: list[ToolSpec]) -> None:
        self.endpoint = endpoint
        self.tools = wire.toolset(tools, _describe)
        settings = {"model": endpoint.name, "stream": True, "max_tokens": _output_limit(endpoint)}
        self._parts = [
            wire.encode(settings)[:-1] + b",",
            self.tools.encoded,
            _system(system),
            b'"messages":[',
        ]
        self._last_role = ""
        self._previous_end = 0  # the part that closed the request before the latest reply
        self._thinking: list[int] = []  # the parts that hold some
        self._stale: list[int] = []  # those of them whose history has changed since, as by a compaction
        self.size = sum(map(len, self._parts))
        self.fingerprint = zlib.crc32(self._parts[2], zlib.crc32(self._parts[1]))

    def append(self, turn: Turn) -> None:
        parts, comma = self._parts, b"," if self._last_role else b""
        if turn.role == "assistant":
            if self._last_role in ("user", "tool"):
                self._previous_end = len(parts) - 1
            if opaque := wire.own_opaque(turn, self.endpoint):
                self._thinking.append(len(parts))
                if opaque.get("after") != self.fingerprint:
                    self._stale.append(len(parts))
            added = [comma + wire.encode({"role": "assistant", "content": self._assistant_blocks(turn)})]
        else:
            opening = _OPEN_USER_MESSAGE
            if turn.role == self._last_role == "tool":  # one round's results share a message
                parts[-1], opening = _CLOSE_BLOCK, b""
            added = [comma + opening + wire.encode(_user_block(turn))[:-1], _CLOSE_MESSAGE]
        parts += added
        self.size += sum(map(len, added))
        self.fingerprint = zlib.crc32(added[0], self.fingerprint)
        self._last_role = turn.role

    def body(self, tool_choice: str, omit: Container[wire.Omission] = ()) -> bytes:
        parts = self._parts.copy()
        for index in (
            self._thinking if "all thinking" in omit else self._stale if "stale thinking" in omit else ()
        ):
            parts[index] = _without_thinking(parts[index])
        parts[-1] = _CACHE_MARKER + parts[-1]
        # The cache looks only 20 blocks back from a marker, and one wide round adds more than that.
        if self._previous_end:
            parts[self._previous_end] = _CACHE_MARKER + parts[self._previous_end]
        parts.append(b"]")
        if "tools" in omit:
            parts[1] = b""
        if parts[1] and tool_choice != "auto":
            forced = {"type": "tool", "name": wire.plain_name(tool_choice)}
            parts.append(
                b',"tool_choice":' + wire.encode({"type": "none"} if tool_choice == "none" else forced)
            )
        parts.append(b"}")
        return b"".join(parts)

    def _assistant_blocks(self, turn: Turn) -> list[object]:
        """Put the text and the calls back among the thinking blocks, in the order that they came in."""
        blocks: list[object] = []
        text_used = calls_used = 0
        for kind, value in wire.own_opaque(turn, self.endpoint).get("blocks", ()):
            if kind == "thinking":
                blocks.append(orjson.Fragment(value))
            elif kind == "text":
                blocks += _text_blocks(turn.text[text_used : text_used + value])
                text_used += value
            else:
                blocks += map(_tool_use, turn.tool_calls[calls_used : calls_used + 1])
                calls_used += 1
        blocks += _text_blocks(turn.text[text_used:])
        blocks += map(_tool_use, turn.tool_calls[calls_used:])
        if not blocks or isinstance(blocks[-1], orjson.Fragment):  # neither empty, nor ending in thinking
            blocks += _text_blocks(wire.NO_TEXT)
        return blocks


def _without_thinking(part: bytes) -> bytes:
    start = part.index(b"{")
    message = orjson.loads(part[start:])
    message["content"] = [block for block in message["content"] if "thinking" not in block["type"]]
    return part[:start] + orjson.dumps(message)


def _text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _tool_use(call: ToolCall) -> Json:
    return {
        "type": "tool_use",
        "id": wire.plain_name(call["id"]),
        "name": wire.plain_name(call["name"]),
        "input": orjson.Fragment(sendable_arguments(call["arguments"])),
    }


def _user_block(turn: Turn) -> Json:
    text = turn.text if turn.text.strip() else wire.NO_TEXT
    if turn.role == "user":
        return {"type": "text", "text": text}
    result = {"type": "tool_result", "tool_use_id": wire.plain_name(turn.tool_call_id), "content": text}
    return {**result, "is_error": True} if turn.is_error else result


def _describe(name: str, description: str, schema: Json) -> Json:
    return {"name": name, "description": description, "input_schema": schema}


def _output_limit(endpoint: Endpoint) -> int:
    if endpoint.max_output_tokens:
        return endpoint.max_output_tokens
    known = (limit for prefix, limit in _OUTPUT_LIMITS if prefix in endpoint.name)
    limit = next(known, _OTHER_OUTPUT_LIMIT)
    return min(limit, max(1, endpoint.context_window // 4)) if endpoint.context_window else limit


@lru_cache(maxsize=256)
def _system(system: str) -> bytes:
    """This marker covers the tools too, so siblings share one cache entry."""
    if not system.strip():
        return b""
    return b'"system":[{"type":"text","text":%b%b}],' % (wire.encode(system), _CACHE_MARKER)
