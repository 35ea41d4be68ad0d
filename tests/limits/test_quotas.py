"""Rates, sockets and subscriptions, with limits set low."""

import asyncio
import contextlib

import pytest

from tests.support.product import Client, eventually
from tests.support.serving import serving

LOW = {
    "RETINUE_REQUESTS_PER_SECOND": 3,
    "RETINUE_FRAMES_PER_SECOND": 5,
    "RETINUE_SOCKETS_PER_USER": 3,
    "RETINUE_SUBSCRIPTIONS_PER_SOCKET": 2,
}


@pytest.fixture(scope="module")
async def server(model_server, tmp_path_factory):
    async with serving(tmp_path_factory.mktemp("quotas"), model_server, "--workers", "0", **LOW) as server:
        yield server


@pytest.fixture
async def greedy(server, request):
    client = Client(server, await server.token(request.node.name[:30]))
    yield client
    await client.close()


async def test_requests_past_the_rate_are_told_when_to_come_back(greedy, member):
    statuses = await asyncio.gather(*(greedy.status("GET", "/sessions") for _ in range(30)))
    assert set(statuses) == {200}
    for _ in range(200):
        async with greedy.http.get("/api/v1/sessions") as response:
            if response.status != 200:
                detail = (await response.json())["detail"]
                break
    assert response.status == 429 and "3 a second" in detail
    assert await member.status("GET", "/sessions") == 200
    await asyncio.sleep(int(response.headers["Retry-After"]))
    assert await greedy.status("GET", "/sessions") == 200


async def test_frames_past_the_rate_get_errors_on_any_of_the_users_sockets(greedy):
    async with greedy.socket() as first, greedy.socket() as second:
        for socket in (first, second) * 40:
            await socket.send("ping")
        await eventually(lambda: len(first.frames) == len(second.frames) == 41)
        errors = first.of("error") + second.of("error")
        assert {error["status"] for error in errors} == {429} and len(errors) <= 32
        await asyncio.sleep(1)
        await first.send("ping")
        await eventually(lambda: first.frames[41:])
        assert first.frames[41]["type"] == "pong"


async def test_a_socket_too_many_is_told_why_until_another_closes(greedy, member):
    async def is_admitted():
        async with greedy.http.ws_connect("/ws/") as raw:
            await raw.send_json({"type": "ping"})
            return (await raw.receive_json())["type"] == "pong"

    async with contextlib.AsyncExitStack() as stack:
        sockets = [await stack.enter_async_context(greedy.socket()) for _ in range(3)]
        async with greedy.http.ws_connect("/ws/") as extra, member.socket():
            assert "3 sockets" in (await extra.receive_json())["data"]["detail"]
            assert (await extra.receive()).data == 4429
        await sockets[0].raw.close()
        await eventually(is_admitted)


async def test_a_subscription_too_many_is_refused_until_one_ends(member):
    first, second, third = [await member.start(None) for _ in range(3)]
    async with member.socket() as socket:
        for session in (first, second, second, third):
            await socket.send("subscribe", session)
        [error] = await eventually(lambda: socket.of("error", third))
        assert error["status"] == 429 and len(socket.of("subscribed")) == 3
        await socket.send("unsubscribe", first)
        await socket.subscribe(third)
        await member.call("DELETE", f"/sessions/{second}")
        await asyncio.sleep(1.5)
        await socket.subscribe(first)
