"""A strict, scripted server for OpenAI's Responses API.

It plays the same roles as ScriptedModel, whose `Turn` shows each request in Chat Completions form. Use it
with RETINUE_MODEL=openai-responses:NAME. Every reply opens with an encrypted reasoning item.
"""

import asyncio
import hashlib
import json

from aiohttp import web

from tests.support.scripted_model import (
    COMPLETION_TOKENS,
    PROMPT_TOKENS,
    ScriptedModel,
    pieces_of,
    tool_calls,
)

SUMMARY = "Let me think."
USAGE = {
    "input_tokens": PROMPT_TOKENS,
    "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
    "output_tokens": COMPLETION_TOKENS,
    "output_tokens_details": {"reasoning_tokens": 4},
    "total_tokens": PROMPT_TOKENS + COMPLETION_TOKENS,
}


def encrypted(model, item_id):
    return hashlib.sha256(f"{model} {item_id}".encode()).hexdigest()


def response_event(kind, **fields):
    return f"event: response.{kind}\ndata: {json.dumps({'type': f'response.{kind}', **fields})}\n\n".encode()


def item_events(index, item, kind="", *deltas):
    """The events of one output item, whose text comes as these deltas of this kind."""
    emptied = {"summary": [], "content": [], "arguments": "", "encrypted_content": "incomplete"}
    opened = item | {name: value for name, value in emptied.items() if name in item}
    place = {"output_index": index, "item_id": item.get("id")}
    return [
        response_event("output_item.added", output_index=index, item=opened),
        *(response_event(f"{kind}.delta", delta=delta, **place) for delta in deltas),
        response_event("output_item.done", output_index=index, item=item),
    ]


def message_item(item_id, text, **more):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    fields = {"type": "message", "id": item_id, "role": "assistant", "status": "completed"}
    return {**fields, "content": content, **more}


def last_event(reason=None, **more):
    status = "incomplete" if reason else "completed"
    details = {"reason": reason} if reason else None
    return response_event(
        status, response={"status": status, "incomplete_details": details, "usage": USAGE, **more}
    )


class ResponsesModel(ScriptedModel):
    format, path = "responses", "/v1/responses"

    def format_faults(self, body):
        items = body["input"]
        for item, following in zip(items, [*items[1:], {}], strict=True):
            if item["type"] == "reasoning":
                if item.get("encrypted_content") != encrypted(body["model"], item["id"]):
                    yield "a reasoning item is changed, incomplete or another model's"
                if not following.get("id"):
                    yield "a reasoning item came without its required following item"
        reasoned = {item["id"].split("_")[1] for item in items if item["type"] == "reasoning"}
        if any(item["id"].split("_")[1] not in reasoned for item in items if "id" in item):
            yield "an item came without its required reasoning item"
        if any(len(item.get("call_id", "")) > 64 for item in items):
            yield "a call id is too long"

    def as_chat(self, body):
        messages = []
        for item in body["input"]:
            in_reply = bool(messages) and messages[-1]["role"] == "assistant"
            if item["type"] == "function_call":
                messages += [] if in_reply else [{"role": "assistant", "content": ""}]
                function = {"name": item["name"], "arguments": item["arguments"]}
                messages[-1].setdefault("tool_calls", []).append(
                    {"id": item["call_id"], "function": function}
                )
            elif item["type"] == "function_call_output":
                messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
            elif item["type"] == "message":
                messages.append({"role": item["role"], "content": item["content"]})
        tools = [{"function": tool} for tool in body.get("tools", ())]
        return {"model": body["model"], "messages": messages, "tools": tools}

    async def stream(self, request, turn, reply):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        number = len(self.turns)
        reasoning = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
        reasoning["encrypted_content"] = encrypted(turn.body["model"], reasoning["id"])
        if summary := [SUMMARY] if turn.sent.get("reasoning", {}).get("summary") else []:
            reasoning["summary"] = [{"type": "summary_text", "text": SUMMARY}]
        opening = [response_event("created", response={"status": "in_progress", "output": []})]
        await response.write(
            b"".join(opening + item_events(0, reasoning, "reasoning_summary_text", *summary))
        )
        message = message_item(
            f"msg_{number}", reply.text, phase="commentary" if reply.calls else "final_answer"
        )
        for index, event in enumerate(item_events(1, message, "output_text", *pieces_of(reply))):
            await response.write(event)
            if index == 1 and reply.pause:
                await reply.pause()
            if reply.chunk_delay:
                await asyncio.sleep(reply.chunk_delay)
        if reply.cut:
            request.transport.close()
            return response
        rest = []
        for index, call in enumerate(tool_calls(turn, reply), 2):
            item = {"type": "function_call", "id": f"fc_{number}_{index}", "call_id": call["id"]}
            text = call["function"]["arguments"]
            rest += item_events(index, item | call["function"], "function_call_arguments", text[:5], text[5:])
        reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(reply.finish_reason)
        await response.write_eof(
            b"".join([*rest, last_event(reason) if reply.ending is None else reply.ending])
        )
        return response
