import pytest

from sessions_app.llm.types import Endpoint, Overflow, Refused, Transient, Turn, Usage, text_parts
from tests.llm.anthropic_server import THOUGHT, AnthropicModel, block_events, closing_events, event
from tests.llm.support import KEY, URL, asking, body_of, called, go_on
from tests.support.scripted_model import Call, Reply

READ = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}


@pytest.fixture
async def claude():
    model = AnthropicModel()
    model.endpoint = Endpoint("messages", "claude-x", await model.start(), KEY)

    @model.role
    async def reader(turn):
        return (
            Reply("Done.")
            if turn.step == 2
            else Reply("Reading.", [Call("read", {"n": n}) for n in (1, 2)], 3)
        )

    yield model
    await model.stop()


def text(index, words):
    return block_events(index, {"type": "text", "text": ""}, {"type": "text_delta", "text": words})


def thought(index, words, signature):
    signed = [{"type": "signature_delta", "signature": signature}] if signature else []
    start = {"type": "thinking", "thinking": "", "signature": ""}
    return block_events(index, start, {"type": "thinking_delta", "thinking": words}, *signed)


async def test_rounds_of_calls_with_thinking_usage_and_cache_markers(llm, claude):
    conversation, thoughts = asking(claude.endpoint, "[[reader]]"), []
    while (reply := await llm.complete(conversation, on_reasoning=thoughts.append)).tool_calls:
        assert called(reply) == [("read", '{"n": 1}'), ("read", '{"n": 2}')]
        go_on(conversation, reply)
    assert reply.text == "Done." and thoughts == [THOUGHT] * 3
    assert reply.usage == Usage(100, 10, cached_tokens=60, cache_write_tokens=30)
    last = claude.requests[-1]
    kinds = [block["type"] for block in last["messages"][1]["content"]]
    assert kinds == ["thinking", "redacted_thinking", "text", "tool_use", "tool_use"]
    assert "cache_control" in last["system"][0]
    assert [n for n, m in enumerate(last["messages"]) if "cache_control" in m["content"][-1]] == [2, 4]


async def test_another_model_is_not_sent_the_thinking(llm, claude):
    reply = await llm.complete(asking(claude.endpoint, "[[reader]]"))
    await llm.complete(go_on(asking(Endpoint("messages", "claude-y", claude.url, KEY)), reply))
    assert "thinking" not in str(claude.requests[-1]["messages"])


async def test_the_strict_server_refuses_a_turn_that_lost_its_thinking(llm, claude):
    (call, _) = (await llm.complete(conversation := asking(claude.endpoint, "[[reader]]"))).tool_calls
    conversation.append(Turn("assistant", text_parts(""), [call]))
    conversation.append(Turn("tool", text_parts("done"), tool_call_id=call["id"]))
    with pytest.raises(Refused, match="lost its thinking"):
        await llm.complete(conversation)


def refuses_signatures(provider, *signatures):
    message = "messages.1.content.0: Invalid `signature` in `thinking` block"
    provider.refuses(lambda body: set(signatures) & set(signatures_in(body)), message)


def signatures_in(body):
    return [b["signature"] for message in body["messages"] for b in message["content"] if "signature" in b]


async def test_thinking_from_before_a_compaction_is_left_out_once_it_is_refused(llm, provider, reply_to):
    old = await reply_to(
        *thought(0, "Hm", "old"), *block_events(1, READ), *closing_events("tool_use"), api="messages"
    )
    compacted = go_on(asking(provider.endpoint("messages"), "A summary"), old)
    provider.streams(*thought(0, "Hm", "new"), *block_events(1, READ), *closing_events("tool_use"))
    refuses_signatures(provider, "old")
    await llm.complete(go_on(compacted, await llm.complete(compacted)))
    assert [signatures_in(body) for body in provider.bodies] == [[], ["old"], [], ["new"]]


async def test_a_signature_that_is_no_longer_valid_does_not_end_the_session(llm, provider, reply_to):
    reply = await reply_to(
        *thought(0, "Hm", "s"), *text(1, "Yes"), *closing_events("end_turn"), api="messages"
    )
    refuses_signatures(provider, "s")
    assert (await llm.complete(go_on(asking(provider.endpoint("messages")), reply))).text == "Yes"
    assert signatures_in(provider.bodies[-1]) == []


async def test_interleaved_blocks_go_back_intact_and_in_order(reply_to, sent_back):
    stream = [*thought(0, "A\0", "s1"), *text(1, "One😀"), *block_events(2, READ), *thought(3, "", "s2")]
    stream += [*text(4, "Two"), *closing_events("tool_use")]
    reply = await reply_to(*stream, api="messages")
    assert (reply.text, reply.reasoning, called(reply)) == ("One😀Two", "A\ufffd", [("read", "{}")])
    first, one, call, second, two = (await sent_back(reply, "messages"))["content"]
    assert first == {"type": "thinking", "thinking": "A\0", "signature": "s1"}
    assert second == {"type": "thinking", "thinking": "", "signature": "s2"}
    assert (one["text"], call["name"], two["text"]) == ("One😀", "read", "Two")


@pytest.mark.parametrize(("signature", "kinds"), [("", ["text"]), ("s", ["thinking", "text"])])
async def test_a_reply_cut_while_thinking_goes_back_in_a_valid_form(reply_to, sent_back, signature, kinds):
    reply = await reply_to(*thought(0, "Hm", signature), *closing_events("max_tokens"), api="messages")
    assert reply.truncated
    assert [block["type"] for block in (await sent_back(reply, "messages"))["content"]] == kinds


@pytest.mark.parametrize("reason", ["max_tokens", "model_context_window_exceeded", "pause_turn"])
async def test_a_call_cut_before_its_arguments_cannot_run(reply_to, reason):
    reply = await reply_to(*block_events(0, READ), *closing_events(reason), api="messages")
    assert reply.truncated and called(reply) == [("read", "{")]


def failure(kind, message):
    return [event("error", error={"type": kind, "message": message})]


@pytest.mark.parametrize(
    ("ending", "error", "words"),
    [
        (failure("overloaded_error", "Overloaded"), Transient, "Overloaded"),
        (failure("api_error", "Internal"), Transient, "Internal"),
        (failure("invalid_request_error", "Output blocked"), Refused, "Output blocked"),
        (failure("invalid_request_error", "prompt is too long"), Overflow, "too long"),
        (closing_events("refusal", stop_details={"explanation": "Policy."}), Refused, "Policy"),
        (closing_events("schema_enforcement_failed"), Transient, "schema"),
        ([], Transient, "ended before"),
    ],
)
async def test_streams_that_end_badly(reply_to, ending, error, words):
    with pytest.raises(error, match=words) as caught:
        await reply_to(*text(0, "Half"), *ending, api="messages")
    assert getattr(caught.value, "rate_limited", False) == (words == "Overloaded")


async def test_a_server_that_ignores_stream(reply_to, provider):
    content = [{"type": "text", "text": "Yes"}, READ | {"input": {"n": 1}}]
    provider.answers(
        {"content": content, "stop_reason": "tool_use", "usage": {"input_tokens": 3, "output_tokens": 2}}
    )
    reply = await reply_to(api="messages")
    assert (reply.text, called(reply), reply.usage) == ("Yes", [("read", '{"n":1}')], Usage(3, 2))
    assert provider.requests[0].path == "/v1/messages"


@pytest.mark.parametrize(
    ("name", "settings", "limit"),
    [
        ("claude-sonnet-5", {}, 64_000),
        ("local", {}, 8_192),
        ("local", {"context_window": 8_000}, 2_000),
        ("claude-sonnet-5", {"max_output_tokens": 50}, 50),
    ],
)
def test_the_output_limit_suits_the_model(name, settings, limit):
    assert body_of(asking(Endpoint("messages", name, URL, KEY, **settings)))["max_tokens"] == limit
