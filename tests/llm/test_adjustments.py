"""Requests that a server refuses until they are changed, empty replies, and calls that end with no reply."""

import asyncio
import json

import pytest

from sessions_app.llm.conversation import REMINDER
from sessions_app.llm.types import ProviderError, Refused, Turn, Usage, text_parts
from tests.llm.anthropic_server import block_events, closing_events, event
from tests.llm.support import DONE, KEY, SERVERS, answer_in, asking, body_of, data, delta, go_on
from tests.support.scripted_responses import item_events, last_event, message_item

REFUSALS = [
    ("chat", "model", "reasoning_effort", "Unrecognized request argument supplied: reasoning_effort"),
    ("chat", "anthropic/claude-x", "cache_control", "Extra inputs are not permitted: cache_control"),
    ("responses", "model", "effort", "Unsupported parameter: 'reasoning.effort' is not supported."),
    ("responses", "model", "summary", "Your organization must be verified to generate reasoning summaries."),
    ("responses", "model", "reasoning", "Reasoning is not supported. Encrypted content is not supported."),
    ("responses", "model", "prompt_cache_key", "Unknown parameter: 'prompt_cache_key'."),
    ("messages", "claude-x", "thinking", "adaptive thinking is not supported on this model"),
    ("messages", "claude-x", "effort", "This model does not support the effort parameter."),
    ("messages", "claude-x", "64000", "max_tokens: 64000 > 32000, which is the maximum allowed"),
    ("messages", "claude-x", "ttl", "system.0.cache_control.ttl: Extra inputs are not permitted"),
]


@pytest.mark.parametrize(("format", "name", "word", "message"), REFUSALS)
async def test_what_a_model_refuses_is_left_out_from_then_on(llm, provider, format, name, word, message):
    endpoint = provider.endpoint(format, name, effort="high")
    provider.streams(*answer_in(format, "ok"))
    provider.refuses(lambda body: word in json.dumps(body), message)
    assert (await llm.complete(asking(endpoint), may_park=True)).text == "ok"
    refused = len(provider.bodies) - 1
    await llm.complete(asking(endpoint), may_park=True)
    assert 0 < refused == len(provider.bodies) - 2
    assert ("high" in str(provider.bodies[-1])) == ("effort" not in word and word != "reasoning")


@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("messages", "This model does not support effort level 'xhigh'. Supported levels: high, low."),
        ("responses", "Invalid value for reasoning.effort: 'xhigh'. Supported values are: 'low' and 'high'."),
    ],
)
async def test_an_effort_that_the_model_lacks_is_reported(llm, provider, format, message):
    provider.refuses(bool, message)
    with pytest.raises(Refused, match="Supported"):
        await llm.complete(asking(provider.endpoint(format, "claude-x", effort="xhigh")))
    assert len(provider.bodies) == 1


async def test_a_change_that_did_not_help_is_not_kept(llm, provider):
    provider.refuses(lambda body: body["messages"][-1]["content"] == "Bad", "Something about effort")
    with pytest.raises(Refused):
        await llm.complete(asking(provider.endpoint(effort="low"), "Bad"))
    await llm.complete(asking(provider.endpoint(effort="low")))
    assert provider.bodies[-1]["reasoning_effort"] == "low"


async def test_reasoning_that_cannot_be_decrypted_is_left_out_of_that_conversation_alone(llm, provider):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    provider.streams(*item_events(0, thought), *item_events(1, message_item("msg_1", "Hi")), last_event())
    reply = await llm.complete(conversation := asking(provider.endpoint("responses")))
    provider.refuses(lambda body: "sealed" in str(body), "The encrypted content could not be verified.")
    await llm.complete(go_on(conversation, reply))
    assert "msg_1" not in str(provider.bodies[-1]) and "include" in provider.bodies[-1]
    await llm.complete(go_on(asking(provider.endpoint("responses")), reply))
    assert "sealed" in str(provider.bodies[-2])


@pytest.mark.parametrize(("name", "requests"), [("Devstral-Small", 1), ("unnamed", 2)])
async def test_mistral_gets_no_user_message_right_after_a_result(llm, provider, name, requests):
    conversation = asking(provider.endpoint(name=name))
    conversation.append(Turn("assistant", [], [{"id": "toolu_01", "name": "read", "arguments": "{}"}]))
    conversation.append(Turn("tool", text_parts("done"), tool_call_id="toolu_01"))
    conversation.append(Turn("user", text_parts("A child's result")))
    message = "Unexpected role 'user' after role 'tool'"
    provider.refuses(lambda body: body["messages"][-2]["role"] == "tool", message)
    await llm.complete(conversation)
    assert len(provider.bodies) == requests
    assert len(provider.bodies[-1]["messages"][3]["tool_call_id"]) == (9 if requests == 1 else 8)


async def test_the_key_goes_in_one_header_at_a_time(llm, provider):
    provider.streams(*answer_in("messages", "ok"))
    provider.refuses(lambda _: "x-api-key" not in provider.requests[-1].headers, "No key", 401)
    for _ in range(2):
        await llm.complete(asking(provider.endpoint("messages")))
    sent = [(r.headers.get("Authorization"), r.headers.get("x-api-key")) for r in provider.requests]
    assert sent == [(f"Bearer {KEY}", None), (None, KEY), (None, KEY)]


async def test_a_wrong_key_is_reported_in_the_first_refusals_words(llm, provider):
    provider.refuses(bool, "Use a bearer token", 401)
    provider.refuses(lambda _: len(provider.requests) == 1, "The key has expired", 401)
    with pytest.raises(Refused, match="expired"):
        await llm.complete(asking(provider.endpoint("messages")))


async def test_extra_headers_replace_retinues_own_and_stay_out_of_errors(llm, provider):
    headers = (("authorization", "Token gateway-secret"), ("X-Team", "blue"))
    provider.refuses(bool, "No gateway-secret for blue")
    with pytest.raises(Refused, match=r"No \[hidden\] for blue"):
        await llm.complete(asking(provider.endpoint(extra_headers=headers)))
    assert provider.requests[0].headers.getall("Authorization") == ["Token gateway-secret"]


@pytest.mark.parametrize(("format", "requests"), [("messages", 3), ("chat", 4), ("responses", 4)])
async def test_empty_replies_are_charged_and_soon_given_up(llm, provider, format, requests):
    provider.streams(*answer_in(format, " \n"))
    charged = []
    with pytest.raises(Refused, match=f"{requests} empty replies"):
        await llm.complete(asking(provider.endpoint(format)), on_unfinished=charged.append)
    assert len(charged) == len(provider.bodies) == requests and REMINDER in str(provider.bodies[-1])
    assert (provider.bodies[0] == provider.bodies[1]) == (format != "messages")


async def test_the_reminder_that_drew_a_reply_stays_in_the_history(llm, provider):
    conversation = asking(provider.endpoint("messages"))
    provider.streams(*closing_events("end_turn"))

    async def before_send():
        provider.streams(*answer_in("messages", "Here it is."))

    reply = await llm.complete(conversation, before_send=before_send)
    assert REMINDER not in str(body_of(conversation))
    drew_it, following = (
        SERVERS["messages"].as_chat(b) for b in (provider.bodies[1], body_of(go_on(conversation, reply)))
    )
    assert following["messages"][:4] == drew_it["messages"] and drew_it["messages"][3]["content"] == REMINDER


STARTED = event("message_start", message={"usage": {"input_tokens": 70, "output_tokens": 1}})
WRITTEN = block_events(0, {"type": "text", "text": "word " * 8})


@pytest.mark.parametrize(
    ("format", "stream", "charged"),
    [
        ("messages", [STARTED, *WRITTEN], [(70, 10)]),
        ("messages", [STARTED, *closing_events("refusal")], [(70, 10)]),
        ("messages", [event("error", error={"type": "overloaded_error", "message": "Busy"})], []),
        ("chat", [delta(content="word " * 8), DONE], [(1000, 10)]),
        ("chat", [delta(reasoning="字" * 8), data({"error": "Why"})], [(1000, 6)]),
        ("chat", [b"<html>Welcome</html>"], []),
        ("responses", item_events(0, message_item("m", "word " * 8)), [(1000, 10)]),
    ],
)
async def test_work_that_gave_no_reply_is_charged_once(llm, provider, format, stream, charged):
    provider.streams(*stream)
    usages = []
    with pytest.raises(ProviderError):
        await llm.complete(asking(provider.endpoint(format), "x" * 4000, []), on_unfinished=usages.append)
    assert [(min(usage.prompt_tokens, 1000), usage.completion_tokens) for usage in usages] == charged


async def test_a_cancel_is_charged_and_a_reply_or_a_rejection_is_not(llm, provider):
    usages, conversation = [], asking(provider.endpoint("messages"))
    provider.streams(*answer_in("messages", "ok"))
    await llm.complete(conversation, on_unfinished=usages.append)
    provider.answers({}, 500)
    with pytest.raises(ProviderError):
        await llm.complete(conversation, on_unfinished=usages.append)

    async def handler(request):
        await (await provider.open_stream(request)).write(b"".join([STARTED, *WRITTEN]))
        await asyncio.Event().wait()

    provider.handler = handler
    call = asyncio.create_task(
        llm.complete(conversation, on_text=lambda _: call.cancel(), on_unfinished=usages.append)
    )
    await asyncio.wait([call])
    assert call.cancelled() and usages == [Usage(70, 10)]
