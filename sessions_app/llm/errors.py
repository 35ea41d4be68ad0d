"""Turns a provider's error into Transient, Overflow or Refused."""

import html
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from sessions_app.common.strings import Json, to_json
from sessions_app.llm import wire
from sessions_app.llm.types import Overflow, ProviderError, Refused, Transient

_LONGEST_SEARCHED = 8_000
_LONGEST_WAIT = 86_400.0

_OVERFLOW = re.compile(
    "|".join(
        [
            r"context[_ ]length[_ ]exceeded|exceeds the context window",  # OpenAI
            r"prompt is too long|exceed context limit|request_too_large",  # Anthropic
            r"maximum context length|context length is only|maximum model length",  # vLLM, OpenRouter
            r"exceed_context_size_error|exceeds the available context size",  # llama.cpp
            r"input token count.{0,40}exceeds the maximum",  # Gemini
            r"input is too long",  # Bedrock
            r"maximum prompt length",  # xAI
            r"reduce the length of the messages",  # Groq
            r"(greater|longer) than the (model's )?context length",  # LM Studio, SGLang
            r"exceeded model token limit",  # Moonshot
            r"context window exceeds limit",  # MiniMax
            r"prompt token count of \d+ exceeds",  # GitHub Copilot
            r"exceeds? (the )?(max(imum)? )?context length",  # Ollama, where it does not truncate
            r"ContextWindowExceeded",  # LiteLLM
            r"maximum context limit|input tokens exceed the configured limit",  # gateways
            r"`inputs` tokens \+ `max_new_tokens` must be",  # Text Generation Inference
            r"current length is \d+ while limit is",  # Cerebras
            r"maximum input length is.{0,40}tokens|input too long:|too many input tokens",
            r"exceeds the maximum number of tokens allowed|prompt has too many tokens",
            # OpenAI, of one message. The same words about an id or a name mean no overflow.
            r"(content|output|text)\W{1,3}: string too long",
        ]
    ),
    re.IGNORECASE,
)
_COUNT = r"(\d[\d,]{0,11})"
_WINDOW = re.compile(
    r'(?:"n_ctx":|(?:context|prompt|model|input) length (?:is only|is|of) |context (?:length|size) \('
    r"|\d (?:tokens )?> |tokens allowed \(?|token limit: |limit of |limit is "
    r"|must be <= |model with )" + _COUNT
)
_USED = re.compile(
    r'(?:"n_prompt_tokens":|resulted in |requested:? (?:about )?(?!\d+ output)|too long: |context limit: '
    r"|(?:request|[Pp]rompt) (?:has|contains) (?:at least )?|passed |[Cc]urrent length is "
    r"|token count (?:\(|of ))" + _COUNT
)
_RETRY_DELAY = re.compile(r'"retryDelay":"([\d.]+)s"')  # Gemini's, in the body
# The status that an error would have had, had it not come inside a 200.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "insufficient_quota": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
    "overloaded_error": 529,
    "server_is_overloaded": 529,
    "invalid_prompt": 400,
    "data_residency_mismatch": 400,
}
_REQUEST_AT_FAULT = re.compile(r"image|policy")  # in the code of a failed response
_FINAL_CODES = {"insufficient_quota"}  # OpenAI sends it as a 429
_BAD_SAMPLE_CODES = {"tool_use_failed", "output_parse_failed"}  # Groq sends them as a 400
_MARKUP = re.compile(r"<(script|style)\b.*?(</\1>|$)|<[^<>]*>", re.IGNORECASE | re.DOTALL)
_LONGEST_PAGE, _LONGEST_PAGE_TEXT = 64 << 10, 300


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> ProviderError:
    if 300 <= status < 400:  # following it would take the key to another server
        return Refused(f"The provider redirects to {headers.get('Location')}: correct the base URL.")
    try:
        error = _innermost(wire.decode(body))
        detail = to_json(error)
    except (ValueError, TypeError, RecursionError):
        detail = body.decode(errors="replace")
        error = {"message": detail}
    message = f"The provider answered {status}: {_message(error) or 'no reason given'}"
    return _classified(status, message, error, detail, retry_after(headers))


def from_event(event: Any) -> ProviderError:
    """An error inside a 200. One that does not say that the request is at fault is worth a retry."""
    error = _innermost(event)
    labels = [str(error.get(key)) for key in ("code", "status", "status_code", "type")]
    statuses = (int(x) if re.fullmatch("[45][0-9][0-9]", x) else _STATUS_OF_TYPE.get(x) for x in labels)
    status = next(filter(None, statuses), 400 if _REQUEST_AT_FAULT.search(labels[0]) else 500)
    message = f"The provider reported an error: {_message(error)}"
    return _classified(status, message, error, to_json(error), None)


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(ValueError):
            return _bounded(float(headers.get(name, "")) * unit)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return _bounded(mktime_tz(date) - time.time())
    return None


def _bounded(seconds: float) -> float | None:
    return None if math.isnan(seconds) else min(max(seconds, 0.0), _LONGEST_WAIT)


def _classified(status: int, message: str, error: Json, detail: str, wait: float | None) -> ProviderError:
    detail = detail[:_LONGEST_SEARCHED]
    if "v1/responses" in detail:
        message += " To use that API, name the model openai-responses:NAME, or set a stored model's format."
    codes = {str(error.get("code")), str(error.get("type"))}
    made = _of_its_kind(status, message, codes, detail, wait)
    if not codes & _BAD_SAMPLE_CODES:  # no change to the request is called for
        made.status, made.detail = status, detail
    return made


def _of_its_kind(
    status: int, message: str, codes: set[str], detail: str, wait: float | None
) -> ProviderError:
    if status == 413 or (status != 429 and _OVERFLOW.search(detail)):
        return Overflow(message, _count(_WINDOW, detail), _count(_USED, detail))
    if codes & _BAD_SAMPLE_CODES:
        return Transient(message)
    if codes & _FINAL_CODES or (status not in (408, 429) and status < 500):
        return Refused(message)
    if wait is None and (delay := _RETRY_DELAY.search(detail)):
        wait = retry_after({"retry-after": delay[1]})
    return Transient(message, wait, rate_limited=status in (429, 529) or "overloaded" in detail.lower())


def _count(pattern: re.Pattern[str], detail: str) -> int | None:
    found = pattern.search(detail)
    return int(found[1].replace(",", "")) or None if found else None


def _without_markup(said: str) -> str:
    """The words as they are, or the start of the text of an HTML page, such as a gateway's for an error."""
    if not said.lstrip().startswith("<"):
        return said
    text = html.unescape(_MARKUP.sub(" ", said[:_LONGEST_PAGE]))
    return " ".join(text.split())[:_LONGEST_PAGE_TEXT]


def _innermost(body: Any) -> Json:
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    if not isinstance(body, dict):
        return {"message": body}
    error = body.get("error")
    if isinstance(error, dict):
        return error
    return {"message": error} | body if error else body


def _message(error: Json) -> str:
    said = [error.get("message", error.get("detail", error))]
    if isinstance(metadata := error.get("metadata"), dict):  # OpenRouter keeps the real cause here
        said.append(metadata.get("raw"))
    return " ".join(
        _without_markup(part) if isinstance(part, str) else to_json(part) for part in said if part
    )
