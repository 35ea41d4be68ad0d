import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.common.strings import storable
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.types import Endpoint, Turn, text_parts
from tests.llm.anthropic_server import as_chat, faults
from tests.llm.support import TOOLS, asking, body_of
from tests.support.scripted_model import history_fault

MARKER = b',"cache_control":{"type":"ephemeral"}'
texts = st.sampled_from(["", " \n"]) | st.text(max_size=8).map(storable)
arguments = texts | st.sampled_from(['{"a": 1}', "[1]", '{"a": "\\ud800"}', '{"a": NaN}', "null"])
rounds = st.tuples(
    texts, st.lists(st.tuples(texts, texts, arguments, texts), max_size=3), st.lists(texts, max_size=2)
)


def turns_of(number, text, calls, said):
    """Each list takes a conversation from one request to the next."""
    made = [
        {"id": f"{number}.{n} {i}", "name": name, "arguments": a} for n, (i, name, a, _) in enumerate(calls)
    ]
    results = [
        Turn("tool", text_parts(c[3]), tool_call_id=m["id"], is_error=True)
        for c, m in zip(calls, made, strict=True)
    ]
    yield [
        Turn("assistant", text_parts(text), made, reasoning="Hm"),
        *(results or [Turn("user", text_parts("Go on."))]),
    ]
    yield from ([Turn("user", text_parts(words))] for words in said)


@pytest.mark.parametrize("api", ["openai", "anthropic"])
@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(system=texts, history=st.lists(rounds, max_size=4))
def test_every_request_is_valid_and_begins_with_the_one_before(api, system, history):
    conversation, before = Conversation(Endpoint(api, "model", "", ""), system, TOOLS), b""
    steps = [
        [Turn("user", text_parts("Hello"))],
        *(s for n, parts in enumerate(history) for s in turns_of(n, *parts)),
    ]
    for turns in steps:
        for turn in turns:
            conversation.append(turn)
        sent = conversation.request.body("auto", omit={"usage option"})
        body = json.loads(sent)
        if api == "anthropic":
            assert list(faults(body)) == []
            body = as_chat(body)
        assert history_fault(body["messages"]) is None
        calls = [call for message in body["messages"] for call in message.get("tool_calls", ())]
        assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in calls)
        assert sent.replace(MARKER, b"").startswith(before) and abs(len(sent) - conversation.size) < 100
        before = sent.replace(MARKER, b"").removesuffix(b"]}")


def test_user_turns_are_not_merged():
    conversation = asking(Endpoint("openai", "model", "", ""))
    conversation.append(Turn("user", text_parts("Again")))
    assert [m["content"] for m in body_of(conversation)["messages"]] == ["Be brief.", "Hello", "Again"]


@pytest.mark.parametrize(
    ("api", "none", "forced"),
    [("openai", "none", "required"), ("anthropic", {"type": "none"}, {"type": "tool", "name": "read"})],
)
def test_tool_choice(api, none, forced):
    conversation = asking(endpoint := Endpoint(api, "model", "", ""))
    assert body_of(conversation, "none") == body_of(conversation) | {"tool_choice": none}
    assert body_of(conversation, "read")["tool_choice"] == forced
    assert not {"tools", "tool_choice"} & set(body_of(asking(endpoint, tools=[]), "none"))


def test_conversations_share_their_encoded_tools():
    first, second = (asking(Endpoint("openai", name, "", ""), tools=list(TOOLS)) for name in "ab")
    assert first.request.tools.encoded is second.request.tools.encoded


def test_a_schema_is_a_plain_object_at_the_top():
    schema = {"anyOf": [{"properties": {"a": {"type": "string"}}}, {"properties": {"b": {}}}]}
    tools = [{"name": "either", "description": "", "parameters": schema}]
    sent = body_of(asking(Endpoint("anthropic", "model", "", ""), tools=tools))["tools"][0]["input_schema"]
    assert sent == {"type": "object", "properties": {"a": {"type": "string"}, "b": {}}}


def after_a_foreign_call(url):
    conversation = asking(Endpoint("openai", "model", url, "", max_output_tokens=9))
    conversation.append(
        Turn("assistant", text_parts(""), [{"id": "x:" * 40, "name": "read", "arguments": "{}"}])
    )
    conversation.append(Turn("tool", text_parts("done"), tool_call_id="x:" * 40))
    body = body_of(conversation)
    return body, body["messages"][2]["tool_calls"][0]


def test_what_only_certain_services_want():
    body, call = after_a_foreign_call("")
    assert body["max_completion_tokens"] == 9
    assert len(call["id"]) == 40 and body["messages"][3]["tool_call_id"] == call["id"]
    body, call = after_a_foreign_call("http://localhost/v1")
    assert body["max_tokens"] == 9 and call["id"] == "x:" * 40 and "extra_content" not in call
    _, call = after_a_foreign_call("https://generativelanguage.googleapis.com/v1beta/openai/")
    assert call["extra_content"]["google"]["thought_signature"] == "skip_thought_signature_validator"
