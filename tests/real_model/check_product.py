"""The whole of Retinue against real models."""

import contextlib

import pytest

from sessions_app.llm.formats.table import FORMATS
from tests.real_model.steering import Steering, asking_for
from tests.support.product import Client, Server, eventually


@contextlib.asynccontextmanager
async def serving(endpoint, is_small, folder):
    """A client of a server that uses this model. Its `steering` matters only to the small one."""
    (workspace := folder / "workspace").mkdir()
    (workspace / "note.txt").write_text("The fruit is marmalade.\n")
    steering = Steering(endpoint)
    steered_url = await steering.start()
    url, provider = steered_url if is_small else endpoint.base_url, FORMATS[endpoint.format].provider
    server = Server(folder, url)
    server.env["RETINUE_MODEL"] = f"{provider}-{endpoint.format}:{endpoint.name}"
    server.env |= {f"{provider.upper()}_BASE_URL": url, f"{provider.upper()}_API_KEY": endpoint.api_key}
    client = Client(server, await server.token("tester", admin=True), workspace)
    client.steering = steering
    try:
        await server.start()
        yield client
    finally:
        await client.close()
        await server.crash()
        await steering.runner.cleanup()
    assert steering.faults == []


@pytest.fixture
async def retinue(endpoint, is_small, tmp_path):
    async with serving(endpoint, is_small, tmp_path) as client:
        yield client


@pytest.fixture
async def on_llama(llama, format, tmp_path):
    async with serving(llama.endpoint(format), True, tmp_path) as client:
        yield client


async def watched(retinue, socket, prompt):
    session = await retinue.start(None)
    await socket.subscribe(session)
    await retinue.say(session, prompt)
    return session


async def test_an_answer_is_streamed_and_counted(retinue):
    async with retinue.socket() as socket:
        session = await watched(retinue, socket, "What is the capital of France?")
        answer = await retinue.answer(session, 120)
        assert "Paris" in answer and socket.draft(session) and answer.startswith(socket.draft(session))
    usage = (await retinue.get(session))["usage"]
    assert usage["prompt_tokens"] > 200 and usage["completion_tokens"] > 0


async def test_a_call_runs_and_its_result_goes_back(retinue, is_small):
    retinue.steering.next_call = "read_file"
    session = await retinue.start(asking_for("read_file", path="note.txt") if is_small else "Quote note.txt.")
    answer = await retinue.answer(session, 120)
    results = [m["content"] for m in await retinue.items(session, "messages") if m["role"] == "TOOL"]
    assert "marmalade" in "".join(results)
    assert "marmalade" in (str(retinue.steering.bodies[1]) if is_small else answer)
    assert set(retinue.steering.statuses) <= {200}


async def test_a_cancel_stops_the_generation(on_llama, llama):
    async with on_llama.socket() as socket:
        session = await watched(on_llama, socket, "Write a very long story about a dragon.")
        await eventually(lambda: socket.draft(session), 120)
    await on_llama.post(f"/sessions/{session}/cancel")
    assert (await on_llama.ended(session))["phase"] == "CANCELLED"
    await eventually(llama.is_idle, 10)
    assert (await llama.slot())["next_token"][0]["n_decoded"] < 100


async def test_a_real_overflow_is_compacted_and_the_run_goes_on(on_llama):
    steering, session = on_llama.steering, await on_llama.start("What is the capital of France?")
    await on_llama.answer(session, 120)
    await on_llama.say(session, "1234567890 " * 600 + "What is the capital of Italy?")
    await on_llama.answer(session, 600)
    assert 400 in steering.statuses and steering.statuses[-1] == 200
    assert "What is the capital of France?" in str(steering.bodies[-1])
