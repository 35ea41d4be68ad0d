"""Siblings wait for the first of them to write their shared prompt to the cache, but never for long."""

import asyncio

import pytest

from sessions_app.llm import cache_gate
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.types import Turn, text_parts
from tests.llm.anthropic_server import event
from tests.llm.support import answer_in, data, delta
from tests.support.product import eventually

LONG_PROMPT = "Be brief. " * 500


@pytest.fixture
async def ask(llm, provider, monkeypatch):
    """Starts a call. The provider opens each stream, and then leaves it to the test, in `provider.open`."""
    monkeypatch.setattr(cache_gate, "LONGEST_WAIT", 600)
    provider.open, calls = [], []

    async def handler(request):
        provider.open.append(await provider.open_stream(request))
        await asyncio.Event().wait()

    def start(format="messages", system=LONG_PROMPT, **options):
        conversation = Conversation(provider.endpoint(format), system, [])
        conversation.append(Turn("user", text_parts(f"Task {len(calls)}")))
        calls.append(asyncio.create_task(llm.complete(conversation, **options)))
        return calls[-1]

    provider.handler = handler
    yield start
    for call in calls:
        call.cancel()
    await asyncio.gather(*calls, return_exceptions=True)


async def sent(provider, count):
    await eventually(lambda: len(provider.open) >= count)
    assert len(provider.requests) == count


@pytest.mark.parametrize("ending", ["begins", "fails", "is cancelled"])
async def test_siblings_wait_until_the_first_reply(ask, provider, ending):
    first, *_ = [ask() for _ in range(3)]
    ask(urgent=True), ask(system=LONG_PROMPT + "Another role.")
    await sent(provider, 3)
    [index] = [n for n, body in enumerate(provider.bodies) if "Task 0" in str(body)]
    if ending == "is cancelled":
        first.cancel()
    else:
        started = event("message_start", message={"usage": {"input_tokens": 9}})
        await provider.open[index].write(started if ending == "begins" else event("error", error="Why"))
    await sent(provider, 5)


async def test_a_first_call_that_is_stuck_holds_nobody_for_long(ask, provider, monkeypatch):
    monkeypatch.setattr(cache_gate, "LONGEST_WAIT", 0.05)
    ask(), ask()
    await sent(provider, 2)


@pytest.mark.parametrize("options", [{"format": "chat"}, {"system": "Too short to be cached."}])
async def test_nobody_waits_where_there_is_no_cache(ask, provider, options):
    ask(**options), ask(**options)
    await sent(provider, 2)


async def test_a_chat_server_shows_by_its_usage_that_it_has_a_cache(ask, provider):
    shown = ask("chat", urgent=True)
    await sent(provider, 1)
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 5}}
    await provider.open[0].write(b"".join([data({"usage": usage}), *answer_in("chat", "ok")]))
    await shown
    ask("chat"), ask("chat"), ask("chat", urgent=True)
    await sent(provider, 3)
    for stream in provider.open[1:]:
        await stream.write(delta(content="Hi"))
    await sent(provider, 4)
