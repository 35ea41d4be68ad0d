"""The main job through each API format, and how much of its prompts a provider could cache."""

import asyncio
import io
import json
from base64 import b64encode

import pytest
from PIL import Image

from tests.llm.support import SERVERS
from tests.support.prompt_cache import PromptCache
from tests.support.scripted_model import Reply
from tests.support.scripts import call, held, last, lead, script, spawn, use

PROVIDER_OF = {"chat": "openai", "responses": "openai", "messages": "anthropic"}
READ = call("read_file", path="note.txt")


@pytest.fixture(scope="module")
async def scripted(server):
    """A scripted server for each format, stored as a model with the format's name."""
    models = {format: kind() for format, kind in SERVERS.items()}
    rows = [
        {"alias": format, "provider": PROVIDER_OF[format], "format": format, "base_url": await model.start()}
        for format, model in models.items()
    ]
    store = f"[ModelConfig(**row, name='claude-test', secret='sk-test').save() for row in {rows!r}]"
    assert (await server.command("shell", "-c", store)).returncode == 0
    yield models
    for model in models.values():
        await model.stop()


@pytest.fixture(params=SERVERS)
def speaker(request, scripted):
    model = scripted[request.param]
    yield model
    refusals = model.refusals.copy()
    for record in (model.roles, model.turns, model.refusals):
        record.clear()
    assert refusals == []


def behind_a_cache(model, name, seconds_to_begin):
    """Put a simulated cache in front of a role. An entry can be read once the reply that wrote it begins."""
    cache, role = PromptCache(), model.roles[name]

    async def cached(turn):
        body = turn.sent
        if "input" in body:  # as at OpenAI's own address, which a test cannot take
            system, *rest = body["input"]
            body = body | {"input": [{"content": [system | {"prompt_cache_breakpoint": {}}]}, *rest]}
        entries = cache.read(body)
        await asyncio.sleep(seconds_to_begin)
        cache.entries |= entries
        return await role(turn)

    model.roles[name] = cached
    return cache


async def test_three_children_do_their_work_and_are_heard(api, speaker):
    script(speaker, "child", READ)
    lead(speaker, *(spawn(f"child:{n}") for n in range(3)))
    session = await api.start("[[lead]]", model=speaker.format)
    assert await api.answer(session) == "seen 3"
    assert "beta" in last(speaker, "child", 2).results("read_file")[0]
    if speaker.format != "chat":
        replies = [m for m in await api.items(session, "messages") if m["role"] == "ASSISTANT"]
        assert replies[-1]["reasoning"] == "Let me think."


@pytest.mark.parametrize("speaker", ["messages", "responses"], indirect=True)
async def test_fifty_children_write_their_shared_prompt_once(api, speaker):
    script(speaker, "child")
    cache = behind_a_cache(speaker, "child", 0.2)
    lead(speaker, *(spawn(f"child:{n}") for n in range(50)))
    assert await api.answer(await api.start("[[lead]]", model=speaker.format), 120) == "seen 50"
    print(f"{speaker.format}: {cache.share:.1%} of {cache.prompt_tokens:,} prompt tokens could be cached")
    assert cache.share > 0.9


async def test_a_hundred_rounds_read_all_but_their_new_tokens_from_the_cache(api, speaker):
    script(speaker, "long", *[READ] * 50, [READ] * 30, *[READ] * 48)
    cache = behind_a_cache(speaker, "long", 0)
    await api.answer(await api.start("[[long]]", model=speaker.format), 120)
    print(f"{speaker.format}: {cache.share:.1%} of {cache.prompt_tokens:,} prompt tokens could be cached")
    assert len(speaker.turns) == 100 and cache.share > 0.97


@pytest.mark.parametrize("speaker", ["messages", "chat"], indirect=True)
async def test_only_a_parent_that_is_about_to_park_pays_for_the_long_cache(api, speaker):
    gates = held(speaker)
    lead(speaker, spawn("held:a"))
    await api.parked(session := await api.start("[[lead]]", model=speaker.format))
    gates["a"].set()
    assert await api.answer(session) == "seen 1"
    is_long = {
        role: ['"1h"' in json.dumps(t.sent) for t in speaker.turns_of(role)] for role in ("lead", "held")
    }
    assert is_long == {"lead": [False, True, False], "held": [False]}


@pytest.mark.parametrize("speaker", ["messages"], indirect=True)
async def test_a_model_that_falls_silent_after_a_result_is_reminded_once(api, speaker):
    @speaker.role
    async def shy(turn):
        return use(READ) if not turn.step else Reply("" if turn.messages[-1]["role"] == "tool" else "Done.")

    session = await api.start("[[shy]]", model="messages")
    assert await api.answer(session) == "Done."
    assert len(speaker.turns) == 3 and (await api.get(session))["usage"]["prompt_tokens"] == 300


async def test_an_attached_picture_and_an_effort_reach_the_model(api, speaker):
    Image.new("RGB", (40, 30), "red").save(file := io.BytesIO(), "PNG")
    attachment = {"name": "a.png", "media_type": "image/png", "data": b64encode(file.getvalue()).decode()}
    await api.answer(await api.start("Look.", model=speaker.format, effort="low", attachments=[attachment]))
    sent = json.dumps(speaker.turns[-1].sent)
    assert attachment["data"] in sent and 'effort": "low"' in sent


async def test_no_tools_schema_has_a_number_that_a_double_cannot_hold(api, model):
    script(model, "child")
    lead(model, spawn("child"))
    await api.ask("[[lead]]")
    numbers = []
    for role in ("lead", "child"):
        json.loads(
            json.dumps(last(model, role).body["tools"]), parse_int=numbers.append, parse_float=numbers.append
        )
    assert [number for number in numbers if abs(json.loads(number)) > 2**53] == []
