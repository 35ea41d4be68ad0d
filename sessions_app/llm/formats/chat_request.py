"""A Chat Completions request."""

import hashlib
import re
from functools import lru_cache, partial

from sessions_app.common.strings import Json
from sessions_app.llm import wire
from sessions_app.llm.adjustments import Adjustment, Adjustments
from sessions_app.llm.providers import is_openai_address
from sessions_app.llm.request import Request, text_or_stand_in, visible_parts
from sessions_app.llm.request_pictures import data_url, pictures_in
from sessions_app.llm.types import Part, Turn, text_parts

# Gemini wants a signature on every step's first call, and takes this one for calls that it did not make.
_FOREIGN_CALL = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_LONGEST_OPENAI_ID = 40
_MISTRAL_FAMILY = re.compile(r"(mi|mini|magi|dev|code)stral|(mi|pi)xtral", re.IGNORECASE)
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
_ASSISTANT_BETWEEN = b',{"role":"assistant","content":"OK"}'
_CLOSE_MESSAGE = b"}]}"


class ChatRequest(Request):
    opaque_tag = "openai"
    has_prefix_cache = False

    @staticmethod
    def paths(base_path: str) -> tuple[str, str]:
        return "/chat/completions", "/models"

    @staticmethod
    def describe_tool(name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}

    def _start(self, system: str) -> None:
        url, name = self.endpoint.base_url, self.endpoint.name
        self._is_openai = is_openai_address(url)
        self._is_gemini = ".googleapis.com" in url
        self._is_mistral = bool(_MISTRAL_FAMILY.search(name))
        is_deepseek = "deepseek" in url or name.startswith("deepseek")
        self._reasoning_field = "reasoning_content" if is_deepseek else ""
        self._unanswered_calls, self._ends_with_result = 0, False
        self._result_pictures: list[Part] = []  # of this round's results so far
        self._users_after_tools: list[int] = []  # positions of empty pieces
        if self._is_mistral and "//api.mistral.ai" not in url:
            self.adjustments |= {Adjustment.ASSISTANT_BETWEEN_TOOL_AND_USER}
        self._add(b'"messages":[')
        if system.strip():
            self._add_message(_system_message(system, self.is_claude))
            self._close_message("system")

    def _settings(self, adjustments: Adjustments) -> Json:
        settings: Json = {}
        if limit := self.endpoint.max_output_tokens:
            # OpenAI's reasoning models refuse the older name, and many other servers know no other.
            settings["max_completion_tokens" if self._is_openai else "max_tokens"] = limit
        if Adjustment.NO_USAGE_OPTION not in adjustments:
            settings["stream_options"] = {"include_usage": True}
        if self.endpoint.effort and Adjustment.NO_EFFORT not in adjustments:
            settings["reasoning_effort"] = self.endpoint.effort
        if self._is_openai and Adjustment.NO_CACHE_KEY not in adjustments:
            settings["prompt_cache_key"] = self.prefix_key
        return settings

    def _adjusted_pieces(self, adjustments: Adjustments) -> list[bytes]:
        pieces = super()._adjusted_pieces(adjustments)
        if Adjustment.ASSISTANT_BETWEEN_TOOL_AND_USER in adjustments:
            for position in self._users_after_tools:
                pieces[position] = _ASSISTANT_BETWEEN
        return pieces

    def _add_input_turn(self, turn: Turn) -> None:
        if turn.role == "user":
            self._add_user_message(turn.parts)
            return
        parts, call_id = turn.parts, self._call_id(turn.tool_call_id)
        # A tool message takes only text, so the round's pictures follow its last result as the user's.
        if self.endpoint.sees_pictures and (shown := pictures_in(parts)):
            self._result_pictures += [*text_parts(f"[Retinue] From the result of call {call_id}:"), *shown]
            parts = text_parts(turn.text or "The picture follows.")
        self._add_parts(parts, partial(_message, {"role": "tool", "tool_call_id": call_id}, self.is_claude))
        self._close_message()
        self._ends_with_result = True
        self._unanswered_calls -= 1
        if self._result_pictures and self._unanswered_calls <= 0:
            self._add_user_message(self._result_pictures)
            self._result_pictures = []

    def _add_user_message(self, parts: list[Part]) -> None:
        if self._ends_with_result:
            self._users_after_tools.append(len(self._pieces))
            self._add(b"")
        self._add_parts(parts, partial(_message, {"role": "user"}, self.is_claude))
        self._close_message()
        self._ends_with_result = False

    def _close_message(self, place: str = "this") -> None:
        if self.is_claude:  # gateways such as OpenRouter cache Claude's prompt only up to a marker
            self._add_marked(_CLOSE_MESSAGE, place)

    def _add_assistant_turn(self, turn: Turn, opaque: Json) -> None:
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
        self._unanswered_calls, self._ends_with_result = len(turn.tool_calls), False
        self._add_message(wire.encode(message))

    def _calls(self, turn: Turn, extras: Json) -> list[Json]:
        if self._is_gemini and not extras:
            extras = {"0": {"extra_content": _FOREIGN_CALL}}
        return [
            {
                "id": self._call_id(call["id"]),
                "type": "function",
                "function": dict(zip(("name", "arguments"), self.tools.as_sent(call), strict=True)),
                **extras.get(str(index), {}),
            }
            for index, call in enumerate(turn.tool_calls)
        ]

    def _call_id(self, call_id: str) -> str:
        if self._is_mistral and not _MISTRAL_ID.fullmatch(call_id):
            return hashlib.sha256(call_id.encode()).hexdigest()[:9]
        # Other servers get their ids back untouched: some keep the tool's name or a signature in them.
        return wire.plain_name(call_id, _LONGEST_OPENAI_ID) if self._is_openai else call_id


def _message(fields: Json, left_open: bool, parts: list[Part]) -> bytes:
    """A message. One that is `left_open` lacks its last bytes, so that a cache marker can follow."""
    content: str | list[Json] = text_or_stand_in(parts)
    if pictures_in(parts):
        content = [_content_part(part) for part in visible_parts(parts)]
    elif left_open:
        content = [{"type": "text", "text": content}]
    encoded = wire.encode({**fields, "content": content})
    return encoded.removesuffix(_CLOSE_MESSAGE) if left_open else encoded


def _content_part(part: Part) -> Json:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}


@lru_cache(maxsize=256)
def _system_message(system: str, left_open: bool) -> bytes:
    return _message({"role": "system"}, left_open, text_parts(system))
