"""Credentials, cookies and origins, and what errors give away."""

import asyncio

import aiohttp
import pytest

from tests.support.product import API_KEY, Client, eventually
from tests.support.scripted_model import Reply
from tests.support.serving import browser, run_in, store_messages

ELSEWHERE = "http://elsewhere.example"
SPOIL = """
    from sessions_app.store.rows import execute
    execute("UPDATE sessions_app_message SET metadata = '?' WHERE {}")
"""


@pytest.mark.parametrize(
    ("user", "change"),
    [
        ("revoked", "ApiToken.objects.filter(user__username='revoked').delete()"),
        ("gone", "User.objects.filter(username='gone').update(is_active=False)"),
    ],
)
async def test_a_credential_that_ends_takes_its_sockets_with_it(server, member, user, change):
    client = Client(server, await server.token(user))
    async with client.http, client.socket() as doomed, member.socket() as spared:
        await run_in(server, change)
        await eventually(lambda: doomed.raw.close_code == 4401, 5)
        assert await client.status("GET", "/sessions") == 401
        await spared.send("ping")
        await eventually(lambda: len(spared.of("pong")) == 2)


async def csrf_token(http):
    async with http.get("/tokens/") as response:
        assert response.status == 200
    return next(cookie.value for cookie in http.cookie_jar if "csrf" in cookie.key)


async def test_a_cookie_changes_nothing_without_the_csrf_token_and_origin(server, tokens):
    async with browser(server, "bo") as http:
        proof = {"X-CSRFToken": await csrf_token(http)}

        async def create(headers):
            async with http.post("/api/v1/sessions", json={}, headers=headers) as response:
                assert response.ok or (await response.json())["detail"]
                return response.status

        async with http.get("/api/v1/sessions", headers={"Origin": ELSEWHERE}) as response:
            assert response.status == 200 and "Access-Control-Allow-Origin" not in response.headers
        assert await create({}) == 403
        assert await create(proof | {"Origin": ELSEWHERE}) == 403
        assert await create(proof | {"Authorization": "Bearer wrong"}) == 401
        assert await create(proof | {"Origin": server.url}) == 201


async def test_a_cookie_opens_a_socket_only_from_the_site_and_until_sign_out(server, tokens):
    async with browser(server, "bo") as http:
        rebound = {"Origin": ELSEWHERE, "Host": "elsewhere.example"}
        other_port = f"http://127.0.0.1:{server.port + 1}"
        for headers in ({}, rebound, *({"Origin": origin} for origin in (ELSEWHERE, "null", other_port))):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await http.ws_connect("/ws/", headers=headers)
        async with http.ws_connect("/ws/", origin=server.url) as raw:
            headers = {"X-CSRFToken": await csrf_token(http)}
            async with http.post("/logout/", headers=headers) as response:
                assert response.ok
            assert (await raw.receive(5)).data == 4401


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/api/v1", {}, 404),
        ("GET", "/api/v1/", {}, 404),
        ("POST", "/api/v1/nothing", {}, 404),
        ("GET", "/api/v1/sessions/abc", {}, 404),
        ("GET", f"/api/v1/sessions/{10**30}/messages", {}, 404),
        ("PUT", "/api/v1/sessions", {}, 405),
        ("GET", "/api/v1/sessions?limit=1001", {}, 422),
        ("GET", "/api/v1/sessions?" + "a&" * 2000, {}, 400),
        ("GET", "/api/v1/sessions", {"Host": "elsewhere.example"}, 400),
        ("GET", "/api/v1/sessions", {"Authorization": "Bearer é"}, 401),
        ("POST", "/api/v1/sessions/from-archive", {"Content-Type": "multipart/form-data"}, 400),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_every_rest_error_is_a_detail(member, method, path, headers, status):
    async with member.http.request(method, path, headers=headers) as response:
        assert response.status == status
        assert list(await response.json()) == ["detail"]


async def test_a_fault_in_the_server_shows_no_traceback(member, server):
    session = await member.start("hello")
    await member.answer(session)
    await run_in(server, SPOIL.format(f"session_id = {session}"))
    said = "The server failed at this. Its log has the cause."
    async with member.http.get(f"/api/v1/sessions/{session}/messages") as response:
        assert (response.status, await response.json()) == (500, {"detail": said})
    async with member.socket() as socket:
        await socket.send("subscribe", session)
        await socket.send("ping")
        await eventually(lambda: len(socket.of("pong")) == 2 and socket.of("error"))
    assert socket.of("error") == [{"status": 500, "detail": said}]
    async with browser(server, "bo") as http:
        for path, status in ((f"/sessions/{session}/", 500), ("/nothing/", 404)):
            async with http.get(path) as response:
                assert (response.status, response.content_type) == (status, "text/html")
                assert "Traceback" not in await response.text()
    assert "JSONDecodeError" in server.log.read_text()


async def test_a_fault_in_the_middle_of_an_answer_breaks_it_off(member, server):
    session = await member.start(None)
    await store_messages(server, session, 3, 1_500_000)
    await run_in(server, SPOIL.format(f"session_id = {session} AND seq = 3"))
    for _ in range(2):
        async with member.http.get(f"/api/v1/sessions/{session}/messages") as response, asyncio.timeout(10):
            with pytest.raises(aiohttp.ClientError):
                await response.read()


async def test_a_key_that_the_provider_echoes_is_shown_nowhere(api, model, server):
    @model.role
    async def echo(turn):
        return Reply(f"Bad key {API_KEY}.", status=500 if len(model.turns) == 1 else 401)

    session = await api.start("[[echo]]")
    state = await api.ended(session)
    assert "Bad key [hidden]" in state["error"]
    async with api.socket() as socket:
        await socket.subscribe(session)
    assert any(status["retrying"] for status in socket.of("session_status"))
    shown = [state, socket.frames, await api.items(session, "messages"), server.log.read_text()]
    async with browser(server, "ada") as http:
        for path in (f"/sessions/{session}/", f"/admin/sessions_app/session/{session}/change/", "/admin/"):
            async with http.get(path) as response:
                assert response.status == 200
                shown.append(await response.text())
    assert API_KEY not in str(shown) and api.token not in str(shown)
