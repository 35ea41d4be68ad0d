import json
from copy import deepcopy
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.common.strings import storable
from sessions_app.llm.adjustments import Adjustment
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.providers import usual_format
from sessions_app.llm.types import Endpoint, Turn, text_parts
from tests.llm.support import SERVERS, TOOLS, URL, asking, body_of, picture
from tests.support.request_checks import request_faults
from tests.support.scripted_model import history_fault

OPENAI = "https://api.openai.com/v1"
texts = st.sampled_from(["", " \n"]) | st.text(max_size=8).map(storable)
arguments = texts | st.sampled_from(['{"a": 1}', "[1]", '{"a": "\\ud800"}', '{"a": NaN}', "null"])
parts = st.lists(texts.map(lambda text: text_parts(text)[0]) | st.just(picture()), max_size=3)
rounds = st.tuples(
    texts, st.lists(st.tuples(texts, texts, arguments, parts), max_size=3), st.lists(parts, max_size=2)
)


def turns_of(number, text, calls, said):
    """Each list takes a conversation from one request to the next."""
    made = [
        {"id": f"{number}.{n} {i}", "name": name, "arguments": a} for n, (i, name, a, _) in enumerate(calls)
    ]
    results = [
        Turn("tool", c[3], tool_call_id=m["id"], is_error=True) for c, m in zip(calls, made, strict=True)
    ]
    yield [
        Turn("assistant", text_parts(text), made, reasoning="Hm"),
        *(results or [Turn("user", text_parts("Go on."))]),
    ]
    yield from ([Turn("user", words)] for words in said)


@pytest.mark.parametrize(
    ("format", "name", "url"),
    [
        *((format, "model", URL) for format in SERVERS),
        ("chat", "anthropic/claude-x", URL),
        ("chat", "devstral", URL),
        ("responses", "model", OPENAI),
    ],
)
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(system=texts, history=st.lists(rounds, max_size=4), adjustments=st.sets(st.sampled_from(Adjustment)))
def test_every_request_is_valid_and_begins_with_the_one_before(
    format, name, url, system, history, adjustments
):
    conversation, server = (
        Conversation(Endpoint(format, name, url, "", effort="low"), system, TOOLS),
        SERVERS[format](),
    )
    steps = [
        [Turn("user", text_parts("Hello"))],
        *(s for n, r in enumerate(history) for s in turns_of(n, *r)),
    ]
    before = b""
    for turns in steps:
        for turn in turns:
            conversation.append(turn)
        for body in (body_of(conversation), body_of(conversation, *adjustments)):
            assert list(server.format_faults(body)) == []
            messages = server.as_chat(body)["messages"]
            assert history_fault(messages) is None
            calls = [call for message in messages for call in message.get("tool_calls", ())]
            assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in calls)
        unmarked = conversation.request.body(frozenset({Adjustment.NO_CACHE_MARKERS}))
        assert unmarked.startswith(before)
        before = unmarked.removesuffix(b"]}")


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"seed": "1"}, "body.seed may not be"),
        ({"effort": "low"}, "body.effort is unknown"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "tool_call_id"),
        (
            {"tools": [{"type": "function", "function": {"name": "a", "parameters": {"maximum": 2**63}}}]},
            "large",
        ),
    ],
)
def test_the_check_of_requests_finds_faults(change, fault):
    body = body_of(asking(Endpoint("chat", "model", URL, "")))
    assert fault in "".join(request_faults("chat", body | change))


def test_user_turns_are_not_merged():
    conversation = asking(Endpoint("chat", "model", URL, ""))
    conversation.append(Turn("user", text_parts("Again")))
    assert [m["content"] for m in body_of(conversation)["messages"]] == ["Be brief.", "Hello", "Again"]


def test_conversations_share_their_encoded_tools():
    first, second = (asking(Endpoint("chat", name, URL, ""), tools=deepcopy(TOOLS)) for name in "ab")
    assert first.request.tools.encoded is second.request.tools.encoded


def after_a_foreign_call(url):
    conversation = asking(Endpoint("chat", "model", url, URL, max_output_tokens=9))
    conversation.append(
        Turn("assistant", text_parts(""), [{"id": "x:" * 40, "name": "read", "arguments": "{}"}])
    )
    conversation.append(Turn("tool", text_parts("done"), tool_call_id="x:" * 40))
    body = body_of(conversation)
    return body, body["messages"][2]["tool_calls"][0]


def test_what_only_certain_services_want():
    body, call = after_a_foreign_call(OPENAI)
    assert body["max_completion_tokens"] == 9
    assert len(call["id"]) == 40 and body["messages"][3]["tool_call_id"] == call["id"]
    body, call = after_a_foreign_call("http://localhost/v1")
    assert body["max_tokens"] == 9 and call["id"] == "x:" * 40 and "extra_content" not in call
    _, call = after_a_foreign_call("https://generativelanguage.googleapis.com/v1beta/openai/")
    assert call["extra_content"]["google"]["thought_signature"] == "skip_thought_signature_validator"


@pytest.mark.parametrize("format", SERVERS)
def test_arguments_with_a_raw_line_break_go_back_as_they_were_meant(format):
    conversation = asking(Endpoint(format, "model", URL, ""))
    conversation.append(Turn("assistant", [], [{"id": "a", "name": "read", "arguments": '{"text": "1\n2"}'}]))
    conversation.append(Turn("tool", text_parts("done"), tool_call_id="a"))
    [call] = SERVERS[format]().as_chat(body_of(conversation))["messages"][2]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"text": "1\n2"}


@pytest.mark.parametrize(
    ("format", "field", "value"),
    [
        ("chat", "reasoning_effort", "high"),
        ("responses", "reasoning", {"summary": "auto", "effort": "high"}),
        ("messages", "output_config", {"effort": "high"}),
    ],
)
def test_effort_is_sent_only_when_it_is_set(format, field, value):
    endpoint = Endpoint(format, "model", URL, "")
    assert "effort" not in str(body_of(asking(endpoint)))
    assert body_of(asking(replace(endpoint, effort="high")))[field] == value


def test_extra_body_fields_are_merged_in_and_null_removes_one():
    extra = {"reasoning": {"context": "all_turns"}, "temperature": 0.2, "include": None}
    body = body_of(asking(Endpoint("responses", "model", URL, "", extra_body=extra)))
    assert body["reasoning"] == {"summary": "auto", "context": "all_turns"}
    assert body["temperature"] == 0.2 and "include" not in body


@pytest.mark.parametrize(
    ("url", "format"),
    [
        (OPENAI, "responses"),
        ("https://EU.api.openai.com:443/v1/", "responses"),
        ("https://team.openai.azure.com/openai/v1", "responses"),
        ("https://team.services.ai.azure.com/openai/v1?api-version=preview", "responses"),
        ("https://team.openai.azure.com/openai/deployments/large?api-version=2024-10-21", "chat"),
        ("https://vllm.westus.cloudapp.azure.com/v1", "chat"),
        ("https://api.openai.com.example/v1", "chat"),
        ("https://gateway.example/api.openai.com/v1", "chat"),
    ],
)
def test_the_responses_api_is_the_usual_one_only_at_openai_and_azure(url, format):
    assert usual_format("openai", url) == format


@pytest.mark.parametrize(
    ("format", "opaque"),
    [
        ("chat", {"model": "openai:m", "calls": {"0": {"extra_content": {"signature": "signed"}}}}),
        (
            "messages",
            {
                "model": "anthropic:m",
                "blocks": [
                    ["thinking", '{"type":"thinking","thinking":"","signature":"signed"}'],
                    ["call", 0],
                ],
                "after": 1,
            },
        ),
    ],
)
def test_reasoning_that_the_first_release_stored_still_goes_back(format, opaque):
    conversation = asking(Endpoint(format, "m", URL, ""))
    conversation.append(
        Turn("assistant", [], [{"id": "a", "name": "read", "arguments": "{}"}], opaque=opaque)
    )
    conversation.append(Turn("tool", text_parts("done"), tool_call_id="a"))
    assert "signed" in str(body_of(conversation))
