"""The Responses API: what is sent, what is read, and what goes back."""

from dataclasses import replace

import pytest
from openai import AsyncOpenAI

from sessions_app.llm.types import Endpoint, Overflow, Refused, Transient, Usage
from tests.llm.support import KEY, asking, body_of, called, data, go_on
from tests.support.scripted_model import Call, Reply
from tests.support.scripted_responses import (
    SUMMARY,
    ResponsesModel,
    item_events,
    last_event,
    message_item,
    response_event,
)

READ = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "read", "arguments": '{"n":1}'}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}


@pytest.fixture
async def gpt():
    model = ResponsesModel()
    model.endpoint = Endpoint("responses", "gpt-x", await model.start(), KEY)

    @model.role
    async def reader(turn):
        calls = [Call("read", {"n": n}) for n in (1, 2)]
        return Reply("Done.") if turn.step == 2 else Reply("Reading.", calls, 3)

    yield model
    await model.stop()
    assert model.refusals == []


@pytest.fixture
def items_back(llm, provider):
    """Reads a stream, and gives its reply and the items that it goes back as."""

    async def send(*stream):
        provider.streams(*stream)
        reply = await llm.complete(conversation := asking(provider.endpoint("responses")))
        items = body_of(go_on(conversation, reply))["input"][2:]
        return reply, items[: -max(1, len(reply.tool_calls))]

    return send


async def test_rounds_of_calls_are_stateless_and_carry_their_reasoning(llm, gpt):
    conversation, thoughts = asking(gpt.endpoint, "[[reader]]"), []
    while (reply := await llm.complete(conversation, on_reasoning=thoughts.append)).tool_calls:
        assert called(reply) == [("read", '{"n": 1}'), ("read", '{"n": 2}')]
        go_on(conversation, reply)
    assert (reply.text, reply.usage, thoughts) == ("Done.", Usage(100, 10, 60, 30), [SUMMARY] * 3)
    sent = gpt.turns[-1].sent
    assert sent["store"] is False and sent["tools"][0]["strict"] is False
    kinds = ["reasoning", "message", "function_call", "function_call", *["function_call_output"] * 2]
    assert [item["type"] for item in sent["input"][2:]] == kinds * 2
    assert sent["input"][3]["phase"] == "commentary"


async def test_the_official_sdk_reads_the_scripted_server_as_retinue_does(gpt):
    async with AsyncOpenAI(base_url=gpt.url, api_key=KEY) as sdk:
        body = body_of(asking(gpt.endpoint, "[[reader]]"))
        events = [event async for event in await sdk.responses.create(**body)]
    assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == "Reading."
    assert events[-1].response.usage.input_tokens_details.cached_tokens == 60


@pytest.mark.parametrize("change", [{"name": "gpt-y"}, {"format": "chat"}, {"format": "messages"}])
async def test_another_model_or_format_is_not_sent_the_reasoning(llm, gpt, change):
    reply = await llm.complete(asking(gpt.endpoint, "[[reader]]"))
    sent = str(body_of(go_on(asking(replace(gpt.endpoint, **change)), reply)))
    assert "Reading." in sent and "rs_" not in sent and "fc_" not in sent and SUMMARY not in sent


def test_siblings_share_a_cache_key_and_a_breakpoint():
    endpoint = Endpoint("responses", "gpt-x", "https://api.openai.com/v1", KEY)
    one, two, other = (
        body_of(c) for c in (asking(endpoint, "1"), asking(endpoint, "2"), asking(endpoint, tools=[]))
    )
    assert one["prompt_cache_key"] == two["prompt_cache_key"] != other["prompt_cache_key"]
    assert one["input"][0]["content"][0]["prompt_cache_breakpoint"] == {"mode": "explicit"}


async def test_several_messages_and_summaries_are_shown_apart_and_go_back_as_they_came(items_back):
    thought = THOUGHT | {"summary": [{"type": "summary_text", "text": text} for text in ("One", "Two")]}
    first, second = message_item("msg_1", "Looking."), message_item("msg_2", "Found.", phase="final_answer")
    output = [thought, first, READ, second]
    reply, items = await items_back(
        *(e for n, item in enumerate(output) for e in item_events(n, item)), last_event()
    )
    assert (reply.text, reply.reasoning) == ("Looking.\n\nFound.", "One\n\nTwo")
    assert items == [thought, first, READ | {"call_id": items[2]["call_id"]}, second]


async def test_reasoning_that_was_not_returned_is_not_referred_to(items_back):
    bare = {"type": "reasoning", "id": "rs_1", "summary": []}
    message = message_item("msg_1", "Hi", phase="commentary")
    _, items = await items_back(*item_events(0, bare), *item_events(1, message), last_event())
    assert items == [{"type": "message", "role": "assistant", "content": "Hi", "phase": "commentary"}]


async def test_encrypted_reasoning_that_comes_only_at_the_end_is_kept(items_back):
    bare = {"type": "reasoning", "id": "rs_1", "summary": []}
    _, items = await items_back(
        *item_events(0, bare), *item_events(1, READ), last_event(output=[THOUGHT, READ])
    )
    assert items[0] == THOUGHT


async def test_a_reply_cut_while_reasoning_goes_back_in_a_valid_form(items_back):
    reply, items = await items_back(*item_events(0, THOUGHT), last_event("max_output_tokens"))
    assert reply.truncated and [item["type"] for item in items] == ["message"]


async def test_a_call_that_was_cut_keeps_its_broken_arguments(items_back):
    events = item_events(0, READ, "function_call_arguments", '{"n')[:-1]
    reply, _ = await items_back(*events, last_event("max_output_tokens"))
    assert reply.truncated and called(reply) == [("read", '{"n')]


async def test_llama_cpp_gives_no_indexes_and_no_sign_of_its_output_limit(llm, provider):
    calls = [
        {"type": "function_call", "call_id": name, "name": "read", "arguments": f'{{"{name}":1}}'}
        for name in "ab"
    ]
    stream = [response_event("output_item.added", item=call | {"arguments": ""}) for call in calls]
    stream += [
        response_event("function_call_arguments.delta", item_id=c["call_id"], delta="{") for c in calls
    ]
    provider.streams(
        *stream, *(response_event("output_item.done", item=call) for call in calls), last_event()
    )
    reply = await llm.complete(asking(provider.endpoint("responses", max_output_tokens=10)))
    assert reply.truncated and called(reply) == [("read", '{"a":1}'), ("read", '{"b":1}')]


async def test_text_that_was_not_all_streamed_is_completed(reply_to):
    stream = [
        e for n in (0, 1) for e in item_events(n, message_item(f"m{n}", "One two"), "output_text", "One")
    ]
    assert (await reply_to(*stream, last_event(), api="responses")).text == "One two\n\nOne two"


async def test_a_server_that_ignores_stream(reply_to, provider):
    provider.answers({"status": "completed", "output": [message_item("m", "Yes"), READ], "error": None})
    reply = await reply_to(api="responses")
    assert (reply.text, called(reply)) == ("Yes", [("read", '{"n":1}')])
    assert provider.requests[0].path == "/v1/responses"


def failed(code):
    return response_event("failed", response={"status": "failed", "error": {"code": code, "message": "Why"}})


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        (failed("server_error"), Transient),
        (failed("rate_limit_exceeded"), Transient),
        (failed("invalid_prompt"), Refused),
        (failed("bio_policy"), Refused),
        (failed("context_length_exceeded"), Overflow),
        (data({"type": "error", "code": "insufficient_quota", "message": "Why"}), Refused),
        (data({"type": "error", "error": {"type": "invalid_request_error", "message": "Why"}}), Refused),
        (last_event("content_filter"), Refused),
        (b"", Transient),
    ],
)
async def test_streams_that_end_badly(reply_to, ending, error):
    with pytest.raises(error):
        await reply_to(*item_events(0, message_item("m", "Half")), ending, api="responses")
