"""The provider layer against real models."""

import asyncio
import io
import json
from dataclasses import replace

import pytest
from PIL import Image

from sessions_app.common.pictures import load_picture
from sessions_app.llm.adjustments import Adjustment
from sessions_app.llm.client import Client
from sessions_app.llm.connection_check import list_models
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.types import Overflow, Refused, Turn, text_parts
from tests.real_model.steering import asking_for, forcing
from tests.support.product import eventually

CITY = {"type": "string", "enum": ["Paris", "Rome"]}
WEATHER = {
    "name": "weather.today",
    "description": "The weather in a city.",
    "parameters": {
        "type": "object",
        "properties": {
            "city": CITY,
            "days": {"type": "integer", "maximum": 2**63},
            "hours": {"type": "array"},
        },
        "required": ["city"],
    },
}


@pytest.fixture
async def client():
    client = Client()
    yield client
    await client.close()


@pytest.fixture
def brief(endpoint, is_small):
    """The endpoint, with an output limit that leaves a hosted model room to reason."""
    return replace(endpoint, max_output_tokens=60 if is_small else 4000)


def asking(endpoint, question, tools=(), **changes):
    conversation = Conversation(replace(endpoint, **changes), "Be brief.", list(tools))
    conversation.append(Turn("user", text_parts(question)))
    return conversation


async def test_a_reply_is_streamed_with_its_usage(client, brief):
    pieces = []
    reply = await client.complete(
        asking(brief, "What is the capital of France?", effort="low"), on_text=pieces.append
    )
    assert "Paris" in reply.text and not reply.truncated and "".join(pieces) == reply.text
    assert 10 < reply.usage.prompt_tokens < 200 and len(pieces) <= reply.usage.completion_tokens


async def test_a_repeated_prompt_is_read_from_the_cache(client, brief, is_small):
    conversation = asking(brief, "One two three. " * (20 if is_small else 1500) + "Say OK.")
    first, again = [(await client.complete(conversation)).usage for _ in range(2)]
    assert again.cached_tokens > first.prompt_tokens / 2 and again.prompt_tokens == first.prompt_tokens


async def test_the_output_limit_truncates(client, endpoint):
    reply = await client.complete(asking(endpoint, "Tell a long story.", max_output_tokens=16))
    assert reply.usage.completion_tokens <= 16 and reply.truncated


async def test_a_call_goes_there_and_back(client, brief, is_small):
    question = (
        asking_for("weather", city="Paris") if is_small else "Use your tool: how is the weather in Paris?"
    )
    forced = {"extra_body": forcing(brief.format), "max_output_tokens": 200} if is_small else {}
    reply = await client.complete(asking(brief, question, [WEATHER], **forced))
    call = reply.tool_calls[0]
    assert call["name"] == "weather.today" and json.loads(call["arguments"])["city"] in CITY["enum"]
    conversation = asking(brief, question, [WEATHER])
    conversation.append(
        Turn("assistant", text_parts(reply.text), [call], reasoning=reply.reasoning, opaque=reply.opaque)
    )
    conversation.append(Turn("tool", text_parts("It is 23 degrees. " * 30), tool_call_id=call["id"]))
    conversation.append(Turn("user", text_parts("Answer in one line.")))
    assert (await client.complete(conversation)).usage.prompt_tokens > reply.usage.prompt_tokens + 100
    assert Adjustment.NO_PAST_REASONING not in conversation.request.adjustments


async def test_a_history_with_broken_arguments_is_still_accepted(client, brief):
    conversation = asking(brief, "How is the weather?", [WEATHER])
    conversation.append(Turn("assistant", [], [{"id": "a1", "name": WEATHER["name"], "arguments": '{"cut'}]))
    conversation.append(Turn("tool", text_parts("Bad arguments."), tool_call_id="a1", is_error=True))
    assert (await client.complete(conversation)).usage.completion_tokens


@pytest.mark.parametrize("role", ["user", "tool"])
async def test_a_picture_is_seen_or_else_left_out(client, brief, is_small, role):
    Image.new("RGB", (200, 200), "red").save(file := io.BytesIO(), "PNG")
    conversation = asking(brief, "Name the colour of the picture, in one word.", [WEATHER])
    if role == "tool":
        conversation.append(Turn("assistant", [], [{"id": "a1", "name": WEATHER["name"], "arguments": "{}"}]))
    conversation.append(Turn(role, [load_picture(file.getvalue())], tool_call_id="a1"))
    reply = await client.complete(conversation)
    if Adjustment.NO_PICTURES not in conversation.request.adjustments:
        # llama.cpp's Messages API drops a picture in a tool's result, with no refusal.
        assert (brief.format, role) == ("messages", "tool") if is_small else "red" in reply.text.lower()


async def test_the_models_are_listed_and_a_wrong_key_is_refused(client, brief):
    assert await list_models(brief)
    with pytest.raises(Refused, match=r"answered 40[013]"):
        await client.complete(asking(brief, "Hello", api_key="sk-wrong"))


async def test_a_cancel_stops_the_generation_and_is_charged(client, llama, format):
    started, charged = asyncio.Event(), []
    conversation = asking(llama.endpoint(format), "Write a very long story about a dragon.")
    call = asyncio.create_task(
        client.complete(conversation, on_text=lambda _: started.set(), on_unfinished=charged.append)
    )
    await asyncio.wait_for(started.wait(), 60)
    call.cancel()
    await eventually(llama.is_idle, 10)
    assert call.cancelled() and (await llama.slot())["next_token"][0]["n_decoded"] < 50
    assert len(charged) == 1 and charged[0].prompt_tokens > 10 and charged[0].completion_tokens


async def test_a_real_overflow_names_the_window(client, llama, format):
    with pytest.raises(Overflow) as caught:
        await client.complete(asking(llama.endpoint(format), "word " * 5000))
    assert caught.value.window == llama.window and caught.value.used > 5000
