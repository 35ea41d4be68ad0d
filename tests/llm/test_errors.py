import time
from email.utils import formatdate

import pytest
from aiohttp import web

from sessions_app.llm.errors import from_event, retry_after
from sessions_app.llm.types import Overflow, Refused, Transient
from tests.llm.support import DONE, KEY, data, delta

OVERFLOWS = [
    ({"code": "context_length_exceeded", "message": "Too much."}, None, None),
    (
        "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.",
        8192,
        9000,
    ),
    (
        "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens (8000 in",
        8192,
        9000,
    ),
    (
        "This model's maximum context length is 8192 tokens. However, you requested 0 output tokens "
        "and your prompt contains at least 9000 input tokens",
        8192,
        9000,
    ),
    ("You passed 9000 input tokens. However, the model's context length is only 8192 tokens", 8192, 9000),
    ("prompt is too long: 210,000 tokens > 200,000 maximum", 200_000, 210_000),
    ("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", 200_000, 190_000),
    (
        {"type": "exceed_context_size_error", "message": "No.", "n_prompt_tokens": 9000, "n_ctx": 4096},
        4096,
        9000,
    ),
    ("The input token count (9000) exceeds the maximum number of tokens allowed (8192).", 8192, 9000),
    ("This model's maximum prompt length is 8192 but the request contains 9000 tokens.", 8192, 9000),
    ("Current length is 9000 while limit is 8192", 8192, 9000),
    ("Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000", 8192, None),
    ("Input tokens exceed the configured limit of 8192 tokens. Your messages resulted in 9000", 8192, 9000),
    ("Invalid 'messages[3].content': string too long. Expected a string with maximum length 10", None, None),
    ("The request is over the model's maximum context limit.", None, None),
    ("The maximum input length is 8192 tokens.", 8192, None),
    ("Input too long: 9000 input tokens, limit is 8192", 8192, 9000),
    ({"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}, None, None),
]


@pytest.mark.parametrize("in_stream", [False, True], ids=["400", "in the stream"])
@pytest.mark.parametrize(("error", "window", "used"), OVERFLOWS)
async def test_overflows(reply_to, provider, error, window, used, in_stream):
    body = {"error": {"message": error} if isinstance(error, str) else error}
    provider.streams(data(body)) if in_stream else provider.answers(body, 400)
    with pytest.raises(Overflow) as caught:
        await reply_to()
    assert (caught.value.window, caught.value.used) == (window, used)


STATUSES = {
    Transient: (408, 429, 500, 502, 503, 529),
    Refused: (400, 401, 402, 404, 409, 422),
    Overflow: (413,),
}


@pytest.mark.parametrize(("status", "kind"), [(s, kind) for kind in STATUSES for s in STATUSES[kind]])
async def test_statuses(reply_to, provider, status, kind):
    provider.answers({"error": {"message": "Because."}}, status)
    with pytest.raises(kind, match=f"{status}: Because.") as caught:
        await reply_to()
    assert getattr(caught.value, "rate_limited", False) == (status in (429, 529))


@pytest.mark.parametrize(
    "body", [{"error": "Why"}, [{"error": {"message": "Why"}}], {"detail": "Why"}, {"message": "Why"}, "Why"]
)
async def test_the_message_is_found_in_any_shape(reply_to, provider, body):
    provider.answers(body, 400)
    with pytest.raises(Refused, match=r"400: Why$"):
        await reply_to()


async def test_a_message_is_short_and_holds_no_key_or_control_character(reply_to, provider):
    provider.answers({"error": {"message": f"Bad key {KEY}\0\x1b[2J\ud800" + "x" * 50_000}}, 401)
    with pytest.raises(Refused, match="Bad key") as caught:
        await reply_to()
    assert (
        KEY not in repr(caught.value) and str(caught.value).isprintable() and len(str(caught.value)) <= 2000
    )


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        (
            data({"error": {"code": 502, "message": "Why"}, "choices": [{"finish_reason": "error"}]}),
            Transient,
        ),
        (data({"choices": [{"finish_reason": "error", "error": {"code": 403, "message": "Why"}}]}), Refused),
        (data({"error": {"code": "402", "message": "Why"}}), Refused),
        (data({"object": "error", "code": 400, "message": "Why"}), Refused),
        (data({"error": "Why"}), Transient),
        (b'error: {"code": 500, "message": "Why"}\n\n', Transient),
        (b'{"error": {"message": "Why"}}', Transient),
    ],
)
async def test_errors_inside_a_200(reply_to, ending, kind):
    with pytest.raises(kind, match="Why"):
        await reply_to(delta(content="Half"), ending)


@pytest.mark.parametrize(
    ("stream", "words"),
    [
        (delta(content="Half") + DONE, "ended before"),
        (delta(content="Half") + b'data: {"choi', "ended before"),
        (b'data: {"choi\n\n' + delta("stop", content="Rest"), "malformed"),
        (b"<html>Welcome</html>", "base URL"),
    ],
)
async def test_replies_that_are_no_answer(reply_to, stream, words):
    with pytest.raises(Transient, match=words):
        await reply_to(stream)


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"Retry-After": "7"}, {}, 7),
        ({"Retry-After": "7", "Retry-After-Ms": "1500"}, {}, 1.5),
        ({"Retry-After": "soon"}, {}, None),
        ({"Retry-After": "nan"}, {}, None),
        ({"Retry-After": "-3"}, {}, 0),
        ({"Retry-After": "inf"}, {}, 86_400),
        ({}, [{"error": {"details": [{"retryDelay": "34s"}]}}], 34),
    ],
)
async def test_retry_after(reply_to, provider, headers, body, seconds):
    provider.answers(body, 429, headers)
    with pytest.raises(Transient) as caught:
        await reply_to()
    assert caught.value.retry_after == seconds


def test_retry_after_as_a_date():
    assert retry_after({"retry-after": formatdate(time.time() + 600, usegmt=True)}) == pytest.approx(
        600, abs=5
    )


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (429, {"code": "insufficient_quota", "message": "You exceeded your current quota."}, Refused),
        (429, {"status": "RESOURCE_EXHAUSTED", "message": "You exceeded your current quota."}, Transient),
        (400, {"code": "tool_use_failed", "type": "invalid_request_error", "message": "No."}, Transient),
        (400, {"message": "Invalid 'messages[2].tool_calls[0].id': string too long."}, Refused),
    ],
)
@pytest.mark.parametrize("in_stream", [False, True], ids=["as a status", "in the stream"])
async def test_errors_whose_status_misleads(reply_to, provider, status, error, kind, in_stream):
    body = {"error": error | {"status_code": status}}
    provider.streams(data(body)) if in_stream else provider.answers(body, status)
    with pytest.raises(kind):
        await reply_to()
    assert len(provider.requests) == 1


async def test_an_error_page_is_reduced_to_its_text(reply_to, provider):
    page = "<!DOCTYPE html><style>p { color: red }</style><h1>Bad&nbsp;gateway</h1><p>Try later<script>go()"

    async def handler(request):
        return web.Response(text=page, status=502, content_type="text/html")

    provider.handler = handler
    with pytest.raises(Transient, match=r"502: Bad gateway Try later$"):
        await reply_to()


async def test_a_model_that_needs_the_responses_api_says_how_to_name_it(reply_to, provider):
    provider.refuses(bool, "Function tools are not supported in /v1/chat/completions. Use /v1/responses.")
    with pytest.raises(Refused, match="openai-responses:NAME"):
        await reply_to()


def test_a_page_that_a_gateway_wraps_in_json_is_shown_as_text():
    page = "<html><style>h1 {}</style><h1>Bad gateway</h1></html>"
    for error in ({"message": page}, {"message": "", "metadata": {"raw": page}}):
        assert str(from_event({"error": error})) == "The provider reported an error: Bad gateway"
