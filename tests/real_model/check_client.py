"""The provider layer against llama.cpp, through both of its APIs."""

import asyncio
import json
from dataclasses import replace

import pytest

from sessions_app.llm.client import Client
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.types import Overflow, Refused, Turn, text_parts
from tests.support.product import eventually

CITY = {"type": "string", "enum": ["Paris", "Rome"]}
TOOLS = [
    {"name": "clock", "description": "The time.", "parameters": {"type": "object"}},
    {
        "name": "weather.today",
        "description": "The weather in a city.",
        "parameters": {"type": "object", "properties": {"city": CITY}, "required": ["city"]},
    },
]


@pytest.fixture
async def client():
    client = Client()
    yield client
    await client.close()


@pytest.fixture
def asking(llama, provider):
    def conversation(question, tools=(), limit=60):
        made = Conversation(llama.endpoint(provider, max_output_tokens=limit), "Be brief.", list(tools))
        made.append(Turn("user", text_parts(question)))
        return made

    return conversation


async def test_a_reply_is_streamed_with_its_usage(client, asking):
    pieces, conversation = [], asking("What is the capital of France?")
    reply = await client.complete(conversation, on_text=pieces.append)
    assert "Paris" in reply.text and not reply.truncated
    assert len(pieces) > 1 and "".join(pieces) == reply.text
    assert not reply.usage.estimated and 15 < reply.usage.prompt_tokens < 40
    assert len(pieces) <= reply.usage.completion_tokens <= 60

    again = (await client.complete(conversation)).usage
    assert again.cached_tokens > 0 and again.prompt_tokens == reply.usage.prompt_tokens


async def test_the_output_limit_truncates(client, asking):
    reply = await client.complete(asking("Tell a long story.", limit=5))
    assert reply.truncated and reply.usage.completion_tokens == 5


async def test_a_cancel_stops_the_generation(client, asking, llama):
    started = asyncio.Event()
    conversation = asking("Write a very long story about a dragon.", limit=3000)
    call = asyncio.create_task(client.complete(conversation, on_text=lambda _: started.set()))
    await asyncio.wait_for(started.wait(), 60)
    call.cancel()
    await eventually(llama.is_idle, 10)
    assert call.cancelled() and (await llama.slot())["next_token"][0]["n_decoded"] < 50


async def test_a_real_overflow_names_the_window(client, asking, llama):
    with pytest.raises(Overflow) as caught:
        await client.complete(asking("word " * 5000))
    assert caught.value.window == llama.window and caught.value.used > 5000


async def test_a_forced_call_goes_there_and_back(client, asking):
    # llama.cpp lets a model talk before a forced call, and this one would go on talking unless shown how.
    example = '<tool_call>\n{"name": "weather", "arguments": {"city": "Paris"}}\n</tool_call>'
    conversation = asking(f"Repeat exactly: {example}", TOOLS, limit=200)
    reply = await client.complete(conversation, tool_choice="weather.today")
    call = reply.tool_calls[0]
    assert call["name"] == "weather.today" and json.loads(call["arguments"])["city"] in CITY["enum"]
    conversation.append(Turn("assistant", text_parts(reply.text), [call], opaque=reply.opaque))
    conversation.append(Turn("tool", text_parts("It is 23 degrees. " * 20), tool_call_id=call["id"]))
    answer = await client.complete(conversation)
    assert answer.usage.prompt_tokens > reply.usage.prompt_tokens + reply.usage.completion_tokens + 100


async def test_a_history_with_broken_arguments_is_still_accepted(client, asking):
    conversation = asking("What time is it?", TOOLS, limit=5)
    conversation.append(
        Turn("assistant", text_parts(""), [{"id": "a:1", "name": "clock", "arguments": '{"cut'}])
    )
    conversation.append(Turn("tool", text_parts("Bad arguments."), tool_call_id="a:1", is_error=True))
    assert (await client.complete(conversation, tool_choice="none")).usage.completion_tokens == 5


async def test_the_connection_check_tells_a_wrong_key(client, llama, provider):
    await client.check(llama.endpoint(provider))
    with pytest.raises(Refused, match="Invalid API Key"):
        await client.check(replace(llama.endpoint(provider), api_key="sk-wrong"))
