"""A strict, scripted server for Anthropic's Messages API.

It plays the same roles as ScriptedModel, whose `Turn` shows each request in Chat Completions form. Use it
with RETINUE_MODEL=anthropic:NAME and ANTHROPIC_BASE_URL set to `url`. Every reply opens with a signed
thinking block and a redacted one. What the real API would refuse gets a 400, and is noted in `refusals`.
"""

import asyncio
import hashlib
import json

from aiohttp import web

from tests.support.request_checks import NAME
from tests.support.scripted_model import ScriptedModel, pieces_of, text_of, tool_calls

ERROR_TYPES = {
    401: "authentication_error",
    429: "rate_limit_error",
    500: "api_error",
    529: "overloaded_error",
}
# 100 prompt tokens and 10 completion tokens in all, as from ScriptedModel.
USAGE = {"input_tokens": 10, "cache_creation_input_tokens": 30, "cache_read_input_tokens": 60}
THOUGHT = "Let me think."


def thinking(model):
    signature = hashlib.sha256(f"{model} {THOUGHT}".encode()).hexdigest()
    return [
        {"type": "thinking", "thinking": THOUGHT, "signature": signature},
        {"type": "redacted_thinking", "data": signature[::-1]},
    ]


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def block_events(index, block, *deltas):
    return [
        event("content_block_start", index=index, content_block=block),
        *(event("content_block_delta", index=index, delta=delta) for delta in deltas),
        event("content_block_stop", index=index),
    ]


def closing_events(reason, **more):
    delta = event("message_delta", delta={"stop_reason": reason, **more}, usage={"output_tokens": 10})
    return [delta, event("message_stop")]


def faults(body):
    """Why the real API would refuse a request that has the right types."""
    blocks = [*body.get("system", ()), *(b for message in body["messages"] for b in message["content"])]
    blocks += [
        inner for block in blocks if isinstance(block.get("content"), list) for inner in block["content"]
    ]
    if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
        yield "a text block is blank"
    uses = [block for block in blocks if block["type"] == "tool_use"]
    if not all(
        NAME.fullmatch(u["id"]) and NAME.fullmatch(u["name"]) and type(u["input"]) is dict for u in uses
    ):
        yield "a tool_use has a bad id, name or input"
    if len({use["id"] for use in uses}) < len(uses):
        yield "tool_use ids are repeated"
    asked = []
    for message in body["messages"]:
        content = message["content"]
        if message["role"] not in ("user", "assistant") or not content:
            yield "a message is empty or has a bad role"
            return
        if [block.get("tool_use_id") for block in content[: len(asked)]] != asked:
            yield "the results of a round's calls do not open the next message"
        asked = [block["id"] for block in content if block["type"] == "tool_use"]
        thoughts = [block for block in content if "thinking" in block["type"]]
        if thoughts and (content[:2] != thinking(body["model"]) or len(content) == 2):
            yield "thinking blocks are changed, out of order, another model's or last in their message"
        if not thoughts and any(call_id.startswith(f"toolu_{body['model']}") for call_id in asked):
            yield "a turn with calls has lost its thinking"


def as_chat(body):
    messages = [{"role": "system", "content": body["system"]}] if "system" in body else []
    for message in body["messages"]:
        parts, calls = [], []
        for block in message["content"]:
            if block["type"] == "tool_result":
                messages.append(
                    {"role": "tool", "tool_call_id": block["tool_use_id"], "content": block["content"]}
                )
            elif block["type"] == "tool_use":
                function = {"name": block["name"], "arguments": json.dumps(block["input"])}
                calls.append({"id": block["id"], "function": function})
            elif block["type"] in ("text", "image"):
                parts.append(block)
        if parts or calls:
            messages.append({"role": message["role"], "content": parts, "tool_calls": calls})
    for message in messages:
        message["content"] = text_of(message)
    tools = [{"function": tool} for tool in body.get("tools", ())]
    return {"model": body["model"], "messages": messages, "tools": tools}


class AnthropicModel(ScriptedModel):
    format, path = "messages", "/v1/messages"
    format_faults, as_chat = staticmethod(faults), staticmethod(as_chat)

    @property
    def requests(self):
        return [turn.sent for turn in self.turns]

    async def start(self, port=0):
        self.url = (await super().start(port)).removesuffix("/v1")
        return self.url

    def error(self, status, message, headers=None):
        body = {"type": ERROR_TYPES.get(status, "invalid_request_error"), "message": message}
        return web.json_response({"type": "error", "error": body}, status=status, headers=headers)

    async def _complete(self, request):
        credentials = {"Authorization", "x-api-key"}
        if (
            sum(name in request.headers for name in credentials) != 1
            or "anthropic-version" not in request.headers
        ):
            return self.error(401, "a version and exactly one credential are required")
        return await super()._complete(request)

    async def stream(self, request, turn, reply):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        signed, redacted = thinking(turn.body["model"])
        opening = [event("message_start", message={"usage": USAGE | {"output_tokens": 1}}), event("ping")]
        opening += block_events(
            0,
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": THOUGHT},
            {"type": "signature_delta", "signature": signed["signature"]},
        )
        await response.write(b"".join(opening + block_events(1, redacted)))
        pieces = [{"type": "text_delta", "text": piece} for piece in pieces_of(reply)]
        for number, data in enumerate(block_events(2, {"type": "text", "text": ""}, *pieces)):
            await response.write(data)
            if number == 1 and reply.pause:
                await reply.pause()
            await asyncio.sleep(reply.chunk_delay)
        if reply.cut:
            request.transport.close()
            return response
        rest = []
        for index, call in enumerate(tool_calls(turn, reply), 3):
            name, text = call["function"]["name"], call["function"]["arguments"]
            call_id = f"toolu_{turn.body['model']}_{len(self.turns)}_{index}"
            halves = [{"type": "input_json_delta", "partial_json": half} for half in (text[:5], text[5:])]
            rest += block_events(
                index, {"type": "tool_use", "id": call_id, "name": name, "input": {}}, *halves
            )
        reason = "max_tokens" if reply.finish_reason == "length" else reply.finish_reason
        usual = closing_events(reason or ("tool_use" if reply.calls else "end_turn"))
        await response.write_eof(b"".join(rest + (usual if reply.ending is None else [reply.ending])))
        return response
