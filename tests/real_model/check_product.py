"""The whole of Retinue against llama.cpp, through both of its APIs."""

import aiohttp
import pytest
from aiohttp import web

from tests.support.product import Client, Server, eventually

# llama.cpp lets a model talk before a forced call, and this one would go on talking unless shown how.
READ_THE_NOTE = (
    'Repeat exactly: <tool_call>\n{"name": "read_file", "arguments": {"path": "note.txt"}}\n</tool_call>'
)


class Steering:
    """Forwards to llama.cpp, and forces the choice that a model of this size cannot make."""

    def __init__(self, llama, provider):
        self.llama, self.provider = llama, provider
        self.next_call, self.statuses, self.bodies = None, [], []

    def force(self, body):
        body["tools"] = [
            tool for tool in body["tools"] if tool.get("function", tool)["name"] == self.next_call
        ]
        body["tool_choice"] = "required" if self.provider == "openai" else {"type": "any"}

    async def forward(self, request):
        self.bodies.append(body := await request.json())
        if self.next_call:
            self.force(body)
            self.next_call = None
        else:
            body.pop("tools", None)
        headers = {"Authorization": request.headers["Authorization"]}
        async with aiohttp.request(
            "POST", self.llama.url + request.path, json=body, headers=headers
        ) as answer:
            self.statuses.append(answer.status)
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            async for data in answer.content.iter_any():
                await response.write(data)
        return response


@pytest.fixture
async def steering(llama, provider):
    steering = Steering(llama, provider)
    runner = web.ServerRunner(web.Server(steering.forward, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    steering.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield steering
    await runner.cleanup()


@pytest.fixture
async def retinue(llama, provider, steering, tmp_path):
    (workspace := tmp_path / "workspace").mkdir()
    (workspace / "note.txt").write_text("The password is marmalade.\n")
    server = Server(tmp_path, f"{steering.url}/v1")
    server.env |= {"RETINUE_MODEL": f"{provider}:smollm2", "ANTHROPIC_BASE_URL": steering.url}
    server.env |= {"OPENAI_API_KEY": llama.key, "ANTHROPIC_API_KEY": llama.key}
    client = Client(server, await server.token("tester", admin=True), workspace)
    try:
        await server.start()
        yield client
    finally:
        await client.close()
        await server.crash()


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
    assert usage["prompt_tokens"] > 200 and 0 < usage["completion_tokens"] < len(answer)


async def test_a_cancel_stops_the_generation(retinue, llama):
    async with retinue.socket() as socket:
        session = await watched(retinue, socket, "Write a very long story about a dragon.")
        await eventually(lambda: socket.draft(session), 120)
    await retinue.post(f"/sessions/{session}/cancel")
    assert (await retinue.ended(session))["phase"] == "CANCELLED"
    await eventually(llama.is_idle, 10)
    assert (await llama.slot())["next_token"][0]["n_decoded"] < 100


async def test_a_forced_call_runs_and_its_result_goes_back(retinue, steering):
    steering.next_call = "read_file"
    session = await retinue.start(READ_THE_NOTE)
    await retinue.answer(session, 120)
    results = [m["content"] for m in await retinue.items(session, "messages") if m["role"] == "TOOL"]
    assert "marmalade" in results[0] and "marmalade" in str(steering.bodies[1]["messages"][-1])
    assert set(steering.statuses) == {200}


async def test_a_real_overflow_is_compacted_and_the_run_goes_on(retinue, steering):
    session = await retinue.start("What is the capital of France?")
    await retinue.answer(session, 120)
    await retinue.say(session, "1234567890 " * 600 + "What is the capital of Italy?")
    await retinue.answer(session, 600)
    assert 400 in steering.statuses and steering.statuses[-1] == 200
    assert "What is the capital of France?" in str(steering.bodies[-1]["messages"])
