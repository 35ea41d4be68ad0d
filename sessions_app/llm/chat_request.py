"""A Chat Completions request, encoded a turn at a time."""

from collections.abc import Container
from functools import lru_cache

from sessions_app.common.strings import Json
from sessions_app.llm import wire
from sessions_app.llm.call_arguments import sendable_arguments
from sessions_app.llm.types import Endpoint, ToolSpec, Turn

# Gemini wants a signature on every step's first call, and takes this one for calls that it did not make.
_FOREIGN_CALL = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_LONGEST_OPENAI_ID = 40


class ChatRequest:
    def __init__(self, endpoint: Endpoint, system: str, tools: list[ToolSpec]) -> None:
        url = wire.base_url(endpoint)
        self.endpoint = endpoint
        self.tools = wire.toolset(tools, _describe)
        self._is_openai = "//api.openai.com" in url or ".azure.com" in url
        self._is_gemini = ".googleapis.com" in url
        is_deepseek = "deepseek" in url or endpoint.name.startswith("deepseek")
        self._reasoning_field = "reasoning_content" if is_deepseek else ""
        settings: Json = {"model": endpoint.name, "stream": True}
        if endpoint.max_output_tokens:
            # OpenAI's reasoning models refuse the older name, and many other servers know no other.
            settings["max_completion_tokens" if self._is_openai else "max_tokens"] = (
                endpoint.max_output_tokens
            )
        self._head = wire.encode(settings)[:-1] + b","
        self._messages = [_system_message(system)] if system else []
        self.size = len(self._head) + len(self.tools.encoded) + sum(map(len, self._messages))

    @property
    def fingerprint(self) -> int:
        return hash((self.size, *self._messages[:2], *self._messages[-1:]))

    def append(self, turn: Turn) -> None:
        if turn.role == "assistant":
            message = self._assistant(turn)
        else:
            message = {"role": turn.role, "content": turn.text or wire.NO_TEXT}
            if turn.role == "tool":
                message["tool_call_id"] = self._call_id(turn.tool_call_id)
        encoded = (b"," if self._messages else b"") + wire.encode(message)
        self._messages.append(encoded)
        self.size += len(encoded)

    def body(self, tool_choice: str, omit: Container[wire.Omission] = ()) -> bytes:
        tools, tail = b"" if "tools" in omit else self.tools.encoded, b"]"
        if "usage option" not in omit:
            tail += b',"stream_options":{"include_usage":true}'
        if tools and tool_choice == "none":
            tail += b',"tool_choice":"none"'
        elif tools and tool_choice != "auto":
            # llama.cpp ignores a choice by name. Offering one tool and requiring a call works there too.
            tools = wire.toolset([t for t in self.tools.specs if t["name"] == tool_choice], _describe).encoded
            tail += b',"tool_choice":"required"'
        return b"".join([self._head, tools, b'"messages":[', *self._messages, tail, b"}"])

    def _assistant(self, turn: Turn) -> Json:
        opaque = wire.own_opaque(turn, self.endpoint)
        message: Json = {"role": "assistant", "content": turn.text}
        if not turn.text.strip():
            message["content"] = None if turn.tool_calls else wire.NO_TEXT
        # DeepSeek wants the field on every turn with calls, even one that came without it.
        self._reasoning_field = opaque.get("reasoning_field", self._reasoning_field)
        reasoning = turn.reasoning if "reasoning_field" in opaque else ""
        if reasoning or (turn.tool_calls and self._reasoning_field == "reasoning_content"):
            message[self._reasoning_field] = reasoning
        message |= opaque.get("message", {})
        if turn.tool_calls:
            message["tool_calls"] = self._calls(turn, opaque.get("calls", {}))
        return message

    def _calls(self, turn: Turn, extras: Json) -> list[Json]:
        if self._is_gemini and not extras:
            extras = {"0": {"extra_content": _FOREIGN_CALL}}
        return [
            {
                "id": self._call_id(call["id"]),
                "type": "function",
                "function": {
                    "name": wire.plain_name(call["name"]),
                    "arguments": sendable_arguments(call["arguments"]),
                },
                **extras.get(str(index), {}),
            }
            for index, call in enumerate(turn.tool_calls)
        ]

    def _call_id(self, call_id: str) -> str:
        # Other servers get their ids back untouched: some keep the tool's name or a signature in them.
        return wire.plain_name(call_id, _LONGEST_OPENAI_ID) if self._is_openai else call_id


def _describe(name: str, description: str, schema: Json) -> Json:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


@lru_cache(maxsize=256)
def _system_message(system: str) -> bytes:
    return wire.encode({"role": "system", "content": system})
