"""How Chat Completions servers differ."""

import pytest

from sessions_app.llm.types import Refused, Transient, Usage
from tests.llm.support import DONE, asking, body_of, called, data, delta, fragment, go_on

STOP = delta("stop") + DONE
SIGNATURE = {"google": {"thought_signature": "c2ln"}}
TWO_CALLS = [("read", '{"n": 1}'), ("read", '{"n": 2}')]


async def test_openai(reply_to, provider):
    usage = {"prompt_tokens": 90, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 64}}
    reply = await reply_to(
        delta(role="assistant", content=None, refusal=None),
        fragment("read", "", id="a", index=0),
        fragment("read", '{"n"', id="b", index=1),
        fragment(None, '{"n": 1}', index=0),
        fragment(None, ": 2}", index=1),
        delta("tool_calls"),
        data({"choices": [], "usage": usage}),
        DONE,
    )
    assert called(reply) == TWO_CALLS and [call["id"] for call in reply.tool_calls] == ["a", "b"]
    assert reply.usage == Usage(90, 7, 64) and reply.opaque == {}
    assert provider.requests[0].path == "/v1/chat/completions"
    assert provider.bodies[0]["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
async def test_vllm_gets_its_reasoning_back_under_the_same_name(reply_to, sent_back, field):
    reply = await reply_to(delta(**{field: "Hm"}), delta(**{field: "m."}), delta(content="Yes"), STOP)
    assert await sent_back(reply) == {"role": "assistant", "content": "Yes", field: "Hmm."}
    assert await sent_back(reply, name="another") == {"role": "assistant", "content": "Yes"}


async def test_reasoning_under_both_names_is_read_once(reply_to):
    reply = await reply_to(delta(reasoning="Hm", reasoning_content="Hm"), delta(content="Yes"), STOP)
    assert reply.reasoning == "Hm"


async def test_llama_cpp_sends_objects_and_gets_only_valid_json_back(reply_to, sent_back):
    broken = [fragment("read", text, index=n) for n, text in enumerate(['{"cut', "", "[1]"], 1)]
    reply = await reply_to(fragment("read", {"n": 1}, index=0), *broken, STOP)
    assert [arguments for _, arguments in called(reply)] == ['{"n":1}', '{"cut', "", "[1]"]
    calls = (await sent_back(reply))["tool_calls"]
    assert [call["function"]["arguments"] for call in calls] == ['{"n":1}', "{}", "{}", "{}"]


@pytest.mark.parametrize("index", [{}, {"index": 0}], ids=["no index", "always 0"])
@pytest.mark.parametrize("ids", [("a", "b"), ("a", "a"), (None, None), ("", ""), (0, 1)], ids=str)
async def test_ollama_calls_are_told_apart_and_run_after_stop(reply_to, index, ids):
    calls = [fragment(*call, id=call_id, **index) for call, call_id in zip(TWO_CALLS, ids, strict=True)]
    reply = await reply_to(*calls, STOP)
    assert called(reply) == TWO_CALLS and all(isinstance(call["id"], str) for call in reply.tool_calls)


PIECES = {
    "id and name repeated": [
        ("read", '{"n": ', "a"),
        ("read", "{}", "a"),
        ("read", "}", "a"),
        ("read", "", "a"),
    ],
    "a new id on each": [("read", "", "a"), (None, '{"n": ', "b"), (None, "{}}", "c")],
    "name in pieces": [("re", None, "a"), ("ad", None, None), (None, '{"n": {}}', None)],
    "id after the name": [("read", None, None), (None, '{"n": {}}', "a")],
}


@pytest.mark.parametrize("style", PIECES)
async def test_the_pieces_of_one_call_stay_one_call(reply_to, style):
    reply = await reply_to(*(fragment(n, text, id=i, index=0) for n, text, i in PIECES[style]), STOP)
    assert reply.tool_calls == [{"id": "a", "name": "read", "arguments": '{"n": {}}'}]


async def test_calls_in_pieces_with_neither_id_nor_index(reply_to):
    pieces = [piece for name, text in TWO_CALLS for piece in (fragment(name, ""), fragment(None, text))]
    assert called(await reply_to(*pieces, STOP)) == TWO_CALLS


@pytest.mark.parametrize("reasoning", ["Hm", "", None])
async def test_deepseek_gets_its_field_back_even_when_empty(reply_to, sent_back, reasoning):
    usage = data({"usage": {"prompt_tokens": 9, "completion_tokens": 1, "prompt_cache_hit_tokens": 4}})
    reply = await reply_to(delta(reasoning_content=reasoning), fragment("read", "{}"), usage, STOP)
    assert (await sent_back(reply))["reasoning_content"] == (reasoning or "")
    assert reply.usage.cached_tokens == 4


async def test_deepseek_gets_an_empty_field_on_another_models_calls(reply_to, sent_back):
    reply = await reply_to(delta(reasoning="Private"), fragment("read", "{}"), STOP)
    assert (await sent_back(reply, name="deepseek-chat"))["reasoning_content"] == ""


FIRST = fragment(*TWO_CALLS[0], id="a")
SIGNED = {
    "with the call": [fragment(*TWO_CALLS[0], id="a", extra_content=SIGNATURE)],
    "after it": [FIRST, delta(tool_calls=[{"extra_content": SIGNATURE}])],
    "before it": [delta(tool_calls=[{"extra_content": SIGNATURE}]), FIRST],
    "beside the calls": [FIRST, delta(extra_content=SIGNATURE)],
}


@pytest.mark.parametrize("where", SIGNED)
async def test_gemini_gets_its_signature_back(reply_to, sent_back, where):
    usage = data({"usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}})
    reply = await reply_to(*SIGNED[where], fragment(*TWO_CALLS[1], id="b"), usage, STOP)
    assert called(reply) == TWO_CALLS and reply.usage.completion_tokens == 105
    assert [call.get("extra_content") for call in (await sent_back(reply))["tool_calls"]] == [SIGNATURE, None]
    assert "extra_content" not in str(await sent_back(reply, name="another"))


async def test_openrouter_gets_all_its_reasoning_details_back(reply_to, sent_back):
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "data": "x"}
    reply = await reply_to(
        b": OPENROUTER PROCESSING\n\n",
        delta(reasoning="Hm", reasoning_details=[text | {"text": "Hm", "signature": None}]),
        delta(reasoning="m.", reasoning_details=[text | {"text": "m."}]),
        delta(reasoning_details=[text | {"text": "", "signature": "s"}, text | {"text": "More"}, sealed]),
        fragment("read", "{}"),
        STOP,
    )
    details = [text | {"text": "Hmm.", "signature": "s"}, text | {"text": "More"}, sealed]
    assert (await sent_back(reply))["reasoning_details"] == details


async def test_mistral_sends_lists_of_parts(reply_to):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    reply = await reply_to(delta(content=[thought, {"type": "text", "text": "Yes"}]), STOP)
    assert (reply.text, reply.reasoning) == ("Yes", "Hm")


async def test_a_server_that_refuses_stream_options_is_not_sent_them_again(reply_to, provider):
    streaming = provider.handler
    provider.answers({"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs"}]}, 422)
    refusing = provider.handler
    provider.handler = lambda r: (refusing if "stream_options" in provider.bodies[-1] else streaming)(r)
    assert [(await reply_to()).text, (await reply_to()).text] == ["ok", "ok"]
    assert len(provider.bodies) == 3


async def test_missing_usage_is_estimated(llm, provider):
    provider.streams(delta("stop", content="word " * 80))
    usage = (await llm.complete(asking(provider.endpoint(), "word " * 800))).usage
    assert 1000 < usage.prompt_tokens < 1100 and usage.completion_tokens == 100


async def test_a_server_that_ignores_stream(reply_to, provider):
    calls = [{"id": "a", "function": {"name": name, "arguments": text}} for name, text in TWO_CALLS]
    choice = {"message": {"content": "Yes", "reasoning": "Hm", "tool_calls": calls}, "finish_reason": None}
    provider.answers({"choices": [choice], "usage": {"prompt_tokens": 3, "completion_tokens": 2}})
    reply = await reply_to()
    assert (reply.text, reply.reasoning, called(reply), reply.usage) == ("Yes", "Hm", TWO_CALLS, Usage(3, 2))


@pytest.mark.parametrize(("sent", "kept"), [('{"n', '{"n'), ("", "{")])
async def test_a_truncated_reply_keeps_its_cut_call_in_a_form_that_cannot_run(reply_to, sent, kept):
    reply = await reply_to(FIRST, fragment("read", sent, id="b"), delta("length"))
    assert reply.truncated and called(reply) == [TWO_CALLS[0], ("read", kept)]


async def test_a_truncated_reply_of_only_reasoning_goes_back_with_some_text(reply_to, sent_back):
    reply = await reply_to(delta("length", reasoning="Hm"))
    assert reply.truncated and reply.text == "" and (await sent_back(reply))["content"].strip()


@pytest.mark.parametrize(("reason", "error"), [("content_filter", Refused), ("error", Transient)])
async def test_text_that_was_broken_off_is_no_answer_but_whole_calls_run(reply_to, reason, error):
    with pytest.raises(error):
        await reply_to(delta(reason, content="Half"))
    assert called(await reply_to(FIRST, delta(reason))) == TWO_CALLS[:1]


async def test_odd_tool_names_are_offered_plainly_and_mapped_back(llm, provider):
    names = ["a.b", "a b", "é" * 100]
    tools = [{"name": name, "description": "", "parameters": {}} for name in names]
    await llm.complete(conversation := asking(provider.endpoint(), tools=tools))
    offered = [tool["function"]["name"] for tool in provider.bodies[0]["tools"]]
    assert all(name.isascii() and name.replace("_", "").isalnum() and len(name) <= 64 for name in offered)
    provider.streams(*(fragment(name, "{}") for name in offered), STOP)
    assert [name for name, _ in called(await llm.complete(conversation))] == names


async def test_snowflakes_whole_reply_has_no_finish_reason(reply_to):
    usage = data({"choices": [], "usage": {"prompt_tokens": 22, "completion_tokens": 5}})
    assert (await reply_to(delta(content="4"), usage, DONE)).text == "4"


@pytest.mark.parametrize(
    ("fields", "cost"),
    [
        ({"cost": 0.25, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0}, 0),
        *(({"cost": bad}, None) for bad in (-1, "1", {"total_cost": 1}, True, None)),
    ],
)
async def test_openrouters_own_cost_is_read(reply_to, fields, cost):
    usage = data({"usage": {"prompt_tokens": 9, "completion_tokens": 1, **fields}})
    assert (await reply_to(delta(content="Hi"), usage, STOP)).usage.cost == cost


async def test_claude_behind_a_gateway_gets_cache_markers(reply_to, provider):
    reply = await reply_to(fragment("read", "{}"), STOP)
    conversation = go_on(go_on(asking(provider.endpoint(name="anthropic/claude-x")), reply), reply)
    messages = body_of(conversation)["messages"]
    assert [n for n, message in enumerate(messages) if "cache_control" in str(message)] == [0, 3, 5]
    assert "cache_control" not in str(provider.bodies)
