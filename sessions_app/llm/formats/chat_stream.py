"""Replies in the dialects of Chat Completions."""

from typing import Any

from sessions_app.common.strings import Json
from sessions_app.llm.call_arguments import is_object
from sessions_app.llm.reader import Listener, Reader, reported_cost, token_count
from sessions_app.llm.request import Request
from sessions_app.llm.types import Refused, ToolCall, Transient, Usage

from .chat_calls import CallAssembler

_TRUNCATED = {"length", "max_tokens", "model_length"}
_INTERRUPTED = {"error", "abort", "network_error", "insufficient_system_resource"}
_STREAMED_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class ChatReader(Reader):
    def __init__(self, request: Request, on_text: Listener, on_reasoning: Listener) -> None:
        super().__init__(request, on_text, on_reasoning)
        self._calls = CallAssembler()
        self._reasoning_field = ""
        self._details: list[tuple[Json, list[str]]] = []  # each with the pieces of its text
        self._extra_content: Any = None
        self._ends_with_usage = False

    def read_event(self, event: Any) -> None:
        self.events += 1
        if choices := event.get("choices"):
            choice = choices[0]
            if delta := choice.get("delta"):
                if len(delta) == 1 and type(content := delta.get("content")) is str:  # nearly every chunk
                    self.text.fresh.append(content)
                else:
                    self._read_delta(delta)
            if reason := choice.get("finish_reason"):
                if error := choice.get("error"):
                    raise self.error_from(error)
                self.stop_reason = reason.lower()
                self.from_ollama = event.get("system_fingerprint") == "fp_ollama"
                # Moonshot and Groq have places of their own for the usage.
                self._read_usage(choice.get("usage") or (event.get("x_groq") or {}).get("usage"))
        elif event.get("object") == "error":  # vLLM
            raise self.error_from(event)
        if event.get("error"):
            raise self.error_from(event)
        if usage := event.get("usage"):
            self._read_usage(usage)
            self._ends_with_usage = not choices and self.usage.completion_tokens > 0

    def read_document(self, document: Any) -> None:
        if isinstance(document, list):
            raise self.error_from(document)
        for choice in (document.get("choices") or [])[:1]:
            message = choice["delta"] = choice["message"]
            choice["finish_reason"] = choice.get("finish_reason") or "stop"
            for index, call in enumerate(message.get("tool_calls") or ()):
                call["index"] = index
        self.read_event(document)

    def read_done(self) -> None:
        super().read_done()
        # Snowflake gives no finish reason. A gateway whose source broke off also sends [DONE], but no usage.
        if self._ends_with_usage and not self.stop_reason:
            self.stop_reason = "stop"

    def conclude(self) -> tuple[list[ToolCall], Json, bool]:
        partials = [partial for partial in self._calls.partials if partial.name or partial.arguments]
        calls = [self.call(partial.id, partial.name, partial.arguments) for partial in partials]
        if self.stop_reason in _INTERRUPTED or self.stop_reason == "content_filter":
            if calls and is_object(calls[-1]["arguments"]):
                pass  # complete calls run whatever the reason
            elif self.stop_reason == "content_filter":
                raise Refused("The provider's content filter stopped the reply.")
            else:
                raise Transient(f"The provider broke off the reply ({self.stop_reason}).")

        extras = {str(index): partial.extra for index, partial in enumerate(partials) if partial.extra}
        message: Json = {}
        if self._extra_content and calls and not extras:  # Gemini looks for the signature on the first call
            extras = {"0": {"extra_content": self._extra_content}}
        elif self._extra_content:
            message["extra_content"] = self._extra_content
        if self._details:
            message["reasoning_details"] = [
                detail | {_STREAMED_DETAILS[detail["type"]]: "".join(pieces)} if pieces else detail
                for detail, pieces in self._details
            ]
        opaque = {"reasoning_field": self._reasoning_field, "message": message, "calls": extras}
        return calls, {key: value for key, value in opaque.items() if value}, self.stop_reason in _TRUNCATED

    def _read_delta(self, delta: Json) -> None:
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, list):
            self._read_parts(content)
        elif content:
            self.text.fresh.append(content)
        for field in ("reasoning_content", "reasoning"):
            if reasoning := delta.get(field):  # a server that sends both sends the same text twice
                self.reasoning.fresh.append(reasoning)
                self._reasoning_field = field
                break
        if not self._reasoning_field and "reasoning_content" in delta:
            self._reasoning_field = "reasoning_content"
        for fragment in delta.get("tool_calls") or ():
            self.count(self._calls.add(fragment), len(self._calls.partials))
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        self._extra_content = delta.get("extra_content") or self._extra_content

    def _read_parts(self, parts: list[Json]) -> None:
        """Mistral's reasoning models send lists of parts."""
        for part in parts:
            if part.get("type") == "thinking":
                self.reasoning.fresh += [thought.get("text") or "" for thought in part["thinking"]]
            else:
                self.text.fresh.append(part.get("text") or "")

    def _read_detail(self, detail: Json) -> None:
        """OpenRouter streams a detail in pieces, and its signature holds only for their whole text."""
        field = _STREAMED_DETAILS.get(detail.get("type", ""))
        pieces = [detail[field]] if field and detail.get(field) else []
        self.count(sum(map(len, pieces)))
        if field and self._details:
            last, so_far = self._details[-1]
            same_place = last.get("type") == detail["type"] and last.get("index") == detail.get("index")
            same_id = not (last.get("id") and detail.get("id")) or last["id"] == detail["id"]
            if same_place and same_id and not last.get("signature"):
                last |= {key: value for key, value in detail.items() if value}
                so_far += pieces
                return
        self._details.append((detail, pieces))

    def _read_usage(self, usage: Json | None) -> None:
        if not usage:
            return
        details = usage.get("prompt_tokens_details") or {}
        prompt = token_count(usage.get("prompt_tokens")) or self.usage.prompt_tokens
        # Gemini and xAI bill reasoning, but count it only in the total.
        rest = token_count(usage.get("total_tokens")) - prompt if prompt else 0
        cached = (
            details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
        )
        cached = min(prompt, token_count(cached))
        written = min(prompt - cached, token_count(details.get("cache_write_tokens")))
        completion = max(token_count(usage.get("completion_tokens")), rest, self.usage.completion_tokens)
        self.usage = Usage(prompt, completion, cached, written, cost=reported_cost(usage))
