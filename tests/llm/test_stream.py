"""Whatever the bytes and however they are split, the readers give a reply or a ProviderError."""

import json
from dataclasses import asdict

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.common.strings import storable
from sessions_app.llm.formats.table import FORMATS
from sessions_app.llm.reader import LONGEST_LINE
from sessions_app.llm.types import Endpoint, ProviderError, Refused
from tests.llm.anthropic_server import block_events, closing_events
from tests.llm.support import URL, asking, called, data, delta, fragment, go_on
from tests.support.scripted_responses import item_events, last_event, message_item

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
apis = pytest.mark.parametrize("api", FORMATS)
texts = st.text(st.sampled_from('a \n\r"{}\0é\u2028😀\ud83d\ude00'), max_size=5)


def read(api, chunks):
    conversation, said, thought = asking(Endpoint(api, "model", URL, "")), [], []
    reader = FORMATS[api].reader(conversation.request, said.append, thought.append)
    for chunk in filter(None, chunks):
        reader.feed(chunk)
    reply = reader.finish()
    assert ("".join(said), "".join(thought)) == (reply.text, reply.reasoning)
    assert all(piece == storable(piece) for piece in said + thought)
    assert orjson.loads(orjson.dumps(asdict(reply)))["text"] == reply.text
    assert json.loads(go_on(conversation, reply).request.body())
    return reply


def events(api, pieces):
    if api == "chat":
        each = [delta(content=p) + delta(reasoning=p) + fragment(None, p, index=0) for p in pieces]
        return b"".join([fragment("read", "", index=0), *each, delta("stop")])
    if api == "responses":
        whole = "".join(pieces)
        call = {"type": "function_call", "call_id": "a", "name": "read", "arguments": whole}
        made = item_events(0, {"type": "reasoning", "summary": []}, "reasoning_summary_text", *pieces)
        made += item_events(1, message_item("m", whole), "output_text", *pieces)
        return b"".join([*made, *item_events(2, call, "function_call_arguments", *pieces), last_event()])
    made = []
    for index, (kind, name, field) in enumerate(
        [
            ("thinking", "thinking", "thinking"),
            ("text", "text", "text"),
            ("tool_use", "input_json", "partial_json"),
        ]
    ):
        made += block_events(
            index, {"type": kind, "name": "read"}, *({"type": f"{name}_delta", field: p} for p in pieces)
        )
    return b"".join(made + closing_events("tool_use"))


@apis
@seeded
@given(
    st.lists(texts, max_size=5), st.sampled_from([b"\n", b"\r\n", b"\r"]), st.booleans(), st.integers(1, 300)
)
def test_any_text_in_any_chunks(api, pieces, line_end, loose, size):
    pieces = ["x", *pieces]
    sent = events(api, pieces).replace(b"\\u00e9", "é".encode()).replace(b"\\u2028", "\u2028".encode())
    if loose:  # a byte-order mark, no space after the colon, JSON over two lines, no last line end
        sent = b"\xef\xbb\xbf" + sent.replace(b"data: {", b"data:{\ndata: ").rstrip()
    sent = sent.replace(b"\n", line_end)
    reply = read(api, [sent[n : n + size] for n in range(0, len(sent), size)])
    whole = storable("".join(pieces))
    assert (reply.text, reply.reasoning, called(reply)) == (whole, whole, [("read", whole)])


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
USAGE = {
    "prompt_tokens": 5,
    "completion_tokens": 1,
    "input_tokens": 5,
    "prompt_tokens_details": {"cached_tokens": 1},
}
CALL = {"id": "a", "index": 0, "function": {"name": "read", "arguments": "{}"}, "extra_content": {"a": "b"}}
DETAIL = {"type": "reasoning.text", "text": "Hm", "index": 0}
MESSAGE = {"content": "Hi", "reasoning": "Hm", "tool_calls": [CALL], "reasoning_details": [DETAIL, DETAIL]}
BLOCKS = [
    {"type": "thinking", "thinking": "Hm", "signature": "s"},
    {"type": "redacted_thinking", "data": "x"},
    {"type": "text", "text": "Hi"},
    {"type": "tool_use", "id": "a", "name": "read", "input": {"n": 1}},
]
OUTPUT = [
    {"type": "reasoning", "id": "r", "summary": [{"text": "Hm"}], "encrypted_content": "x"},
    message_item("m", "Hi", phase="commentary"),
    {"type": "function_call", "id": "f", "call_id": "a", "name": "read", "arguments": "{}"},
]
RESPONSE = {"status": "completed", "output": OUTPUT, "usage": USAGE, "error": None}
GOOD = {
    "responses document": [RESPONSE],
    "responses stream": [
        {"type": "response.output_text.delta", "output_index": 1, "delta": "Hi"},
        *({"type": "response.output_item.done", "output_index": n, "item": i} for n, i in enumerate(OUTPUT)),
        {"type": "response.completed", "response": RESPONSE},
    ],
    "chat stream": [
        {"choices": [{"delta": MESSAGE, "finish_reason": "stop"}], "usage": USAGE, "error": None}
    ],
    "chat document": [
        {"choices": [{"message": MESSAGE, "finish_reason": "stop"}], "usage": USAGE, "error": None}
    ],
    "messages document": [{"content": BLOCKS, "stop_reason": "end_turn", "usage": USAGE, "error": None}],
    "messages stream": [
        {"type": "message_start", "message": {"usage": USAGE}, "error": None},
        *(
            {"type": "content_block_start", "index": n, "content_block": block}
            for n, block in enumerate(BLOCKS)
        ),
        {"type": "content_block_delta", "index": 2, "delta": {"type": "text_delta", "text": "!"}},
        {
            "type": "content_block_delta",
            "index": 3,
            "delta": {"type": "input_json_delta", "partial_json": "{}"},
        },
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": USAGE},
    ],
}


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("kind", GOOD)
@seeded
@given(st.lists(st.tuples(st.integers(0, 200), junk), max_size=3))
def test_json_of_any_shape(kind, changes):
    sent = json.loads(json.dumps(GOOD[kind]))
    for number, value in changes:
        holder, key = (found := list(places(sent)))[number % len(found)]
        holder[key] = value
    chunks = [json.dumps(sent[0]).encode()] if "document" in kind else map(data, sent)
    try:
        reply = read(kind.split()[0], chunks)
    except ProviderError:
        assert changes
    else:
        assert all(type(value) is str for call in reply.tool_calls for value in call.values())
        assert 0 <= reply.usage.cached_tokens <= reply.usage.prompt_tokens < 1 << 32


@apis
@seeded
@given(st.lists(st.binary(max_size=9) | st.sampled_from([b"data: {", b"\n\n", b"error:", b"[" * 5000, b"}"])))
def test_bytes_of_any_kind(api, chunks):
    with pytest.raises(ProviderError):
        read(api, chunks)


def test_invalid_utf8_is_replaced():
    assert read("chat", [delta("stop", content="a?b").replace(b"?", b"\xff")]).text == "a\ufffdb"


ENDLESS = {
    "line": (b"data: ", b"x" * 65_536),
    "document": (b"{", b" " * 65_536),
    "text": (b"", delta(content="x" * 65_536)),
    "arguments": (b"", fragment("read", "{" + "x" * 65_536, index=0)),
    "calls": (b"", fragment("read", "{}") * 500),
}


@pytest.mark.parametrize("kind", ENDLESS)
def test_an_endless_reply_is_refused(kind):
    first, repeated = ENDLESS[kind]
    with pytest.raises(Refused):
        read("chat", [first, *[repeated] * (2 * LONGEST_LINE // len(repeated))])
