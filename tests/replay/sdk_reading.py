"""What the official SDKs make of a recording."""

import json

import anthropic
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.replay.recordings import LAST_EVENTS


def parsed(arguments):
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments


def by_messages(client, one, ask):
    if one.streamed:
        with client.messages.stream(**ask) as stream:
            message = stream.get_final_message()
    else:
        message = client.messages.create(**ask)
    blocks, usage = message.content, message.usage
    cached = usage.cache_read_input_tokens or 0
    return {
        "stop": message.stop_reason,
        "text": "".join(block.text for block in blocks if block.type == "text"),
        "calls": [(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"],
        "thinking": [thinking_of(block.to_dict()) for block in blocks if "thinking" in block.type],
        "usage": (
            usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0),
            usage.output_tokens,
            cached,
        ),
    }


def by_chat(client, one, ask):
    if one.streamed:
        state, usage = ChatCompletionStreamState(), None
        for chunk in client.chat.completions.create(**ask, stream=True):
            state.handle_chunk(chunk)
            usage = chunk.usage or usage
        completion = state.current_completion_snapshot
    else:
        completion = client.chat.completions.create(**ask)
        usage = completion.usage
    choice = completion.choices[0]
    text = choice.message.content or choice.message.refusal or ""
    if isinstance(text, list):  # Mistral
        text = "".join(part.get("text") or "" for part in text)
    cached = usage and usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
    return {
        "stop": choice.finish_reason,
        "text": text,
        "calls": [
            (c.id, c.function.name, parsed(c.function.arguments)) for c in choice.message.tool_calls or ()
        ],
        "usage": usage and (usage.prompt_tokens, usage.completion_tokens, cached or 0),
        "total": usage and usage.total_tokens,
    }


def by_responses(client, one, ask):
    ask, done = {"model": ask["model"], "input": ask["messages"]}, []
    if one.streamed:
        response = None
        for event in client.responses.create(**ask, stream=True):
            if event.type == "error":
                return {"error": str(event)}
            done += [event.item] if event.type == "response.output_item.done" else []
            response = event.response if event.type in LAST_EVENTS else response
        if response is None:
            return {"error": "the stream has no last event"}
    else:
        response = client.responses.create(**ask)
    if response.error or response.status not in ("completed", "incomplete", None):
        return {"error": f"{response.status}: {response.error}"}
    items, usage = (
        done or response.output,
        response.usage,
    )  # the SDK's own advice is to keep the streamed items
    parts = [part for item in items if item.type == "message" for part in item.content or ()]
    reasoning = [item for item in items if item.type == "reasoning"]
    cached = usage and usage.input_tokens_details and usage.input_tokens_details.cached_tokens
    return {
        "stop": response.incomplete_details.reason if response.incomplete_details else response.status,
        "text": "".join(part.refusal if part.type == "refusal" else part.text or "" for part in parts),
        "calls": [(i.call_id, i.name, parsed(i.arguments)) for i in items if i.type == "function_call"],
        "thinking": [item.encrypted_content for item in reasoning if item.encrypted_content],
        "usage": usage and (usage.input_tokens, usage.output_tokens, cached or 0),
        "total": usage and usage.total_tokens,
    }


def thinking_of(block):
    return block.get("thinking"), block.get("signature"), block.get("data")


def by_sdk(clients, one, number):
    ask = {
        "model": "replayed",
        "max_tokens": 100,
        "messages": [{"role": "user", "content": f"sdk plays {number}"}],
    }
    try:
        return {"chat": by_chat, "responses": by_responses, "messages": by_messages}[one.format](
            clients[one.format], one, ask
        )
    except (openai.APIError, anthropic.APIError) as error:
        return {"error": str(error)}
    except Exception as error:
        return {"crash": f"{type(error).__name__}: {error}"[:150]}
