"""A provider's stream gives a storable reply or a ProviderError, wherever the network cuts it."""

import json

from sessions_app.common.strings import storable, to_json
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.formats.table import FORMATS
from sessions_app.llm.types import Endpoint, ProviderError

USAGE = {"prompt_tokens": 9, "completion_tokens": 3, "input_tokens": 9, "output_tokens": 3, "cost": 0.1}
CALL = {"index": 0, "id": "a", "function": {"name": "shell", "arguments": "{}"}}
ITEM = {"type": "function_call", "id": "f", "call_id": "a", "name": "shell", "arguments": "{}"}
TEXT = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": "Hi"}]}
BLOCK = {"type": "tool_use", "id": "a", "name": "shell", "input": {}}
EVENTS = {
    "chat": [
        {"choices": [{"delta": {"content": "Hi", "reasoning_content": "Hm"}}]},
        {"choices": [{"delta": {"tool_calls": [CALL]}, "finish_reason": "tool_calls"}], "usage": USAGE},
    ],
    "responses": [
        {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"},
        {"type": "response.output_item.done", "output_index": 1, "item": ITEM},
        {
            "type": "response.completed",
            "response": {"status": "completed", "output": [TEXT, ITEM], "usage": USAGE},
        },
    ],
    "messages": [
        {"type": "message_start", "message": {"usage": USAGE}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "s"}},
        {"type": "content_block_start", "index": 1, "content_block": BLOCK},
        {
            "type": "content_block_delta",
            "index": 1,
            "delta": {"type": "input_json_delta", "partial_json": "{}"},
        },
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": USAGE},
        {"type": "message_stop"},
    ],
}
DOCUMENTS = [
    {
        "choices": [{"message": {"content": "Hi", "tool_calls": [CALL]}, "finish_reason": "stop"}],
        "usage": USAGE,
    },
    {"status": "completed", "output": [TEXT, ITEM], "usage": USAGE},
    {"content": [{"type": "text", "text": "Hi"}, BLOCK], "stop_reason": "end_turn", "usage": USAGE},
    {"type": "error", "error": {"type": "overloaded_error", "message": "Busy", "code": 529}},
]
SEEDS = [
    *("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode() for events in EVENTS.values()),
    *(f"{prefix}{json.dumps(document)}\n\n".encode() for document in DOCUMENTS for prefix in ("", "data: ")),
]


def read(name, pieces):
    request = Conversation(Endpoint(name, "model", "http://127.0.0.1", ""), "", []).request
    reader = FORMATS[name].reader(request, None, None)
    try:
        for piece in filter(None, pieces):
            if not reader.done:
                reader.feed(piece)
        reply = reader.finish()
    except ProviderError:
        reader.usage_so_far()  # the failed call is still charged for
        return None
    assert reply.text == storable(reply.text)
    return to_json([reply.text, reply.reasoning, reply.tool_calls, reply.opaque])


def check(data):
    cut = sum(data[-8:]) % (len(data) + 1)
    for name in FORMATS:
        assert read(name, [data]) == read(name, [data[:cut], data[cut:]])
