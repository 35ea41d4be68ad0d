"""A user is told, by a signed request, when a session ends or needs them."""

import base64
import hmac
import json

import pytest
from aiohttp import web

from sessions_app.jobs.webhook_sender import signature
from tests.support.product import eventually
from tests.support.scenarios import shell
from tests.support.scripts import lead, script, spawn


@pytest.fixture
async def endpoint():
    """Its `received` has each request's headers and body. It answers with its `statuses`, and then 204."""

    async def receive(request):
        site.received.append((request.headers, await request.read()))
        return web.Response(status=site.statuses.pop(0) if site.statuses else 204)

    class Endpoint(web.ServerRunner):
        received, statuses = [], []

    site = Endpoint(web.Server(receive))
    await site.setup()
    await web.TCPSite(site, "127.0.0.1", 0).start()
    site.url = f"http://127.0.0.1:{site.addresses[0][1]}/told"
    yield site
    await site.cleanup()


def test_the_signature_is_that_of_the_specifications_own_libraries():
    secret, body = "whsec_" + base64.b64encode(b"0123456789abcdef").decode(), b'{"a":1}'
    assert (
        signature(secret, "msg_1", 1_700_000_000, body) == "v1,41C4mdfM4X7k7EqLRBhc2OjUAQFwQVsqMUoL0CbTfxc="
    )


async def test_a_user_is_told_once_of_each_thing_and_again_if_that_fails(api, member, model, endpoint):
    secret = (await api.call("PUT", "/webhook", {"url": endpoint.url}))["secret"]
    await member.ask("Another user's")
    endpoint.statuses.append(500)
    script(model, "child", shell("touch x"))
    lead(model, spawn("child"))
    session = await api.start("[[lead]]", permission_level="ASK", title="Told")
    await eventually(lambda: len(endpoint.received) == 2, 30)
    [approval] = await api.items(session, "approvals")
    await api.post(f"/approvals/{approval['id']}", approve=True)
    await eventually(lambda: len(endpoint.received) == 3, 30)

    notices = [json.loads(body) for _, body in endpoint.received]
    assert [notice["type"] for notice in notices] == [*["session.needs_approval"] * 2, "session.completed"]
    assert {(notice["data"]["session_id"], notice["data"]["title"]) for notice in notices} == {
        (session, "Told")
    }
    ids = [headers["webhook-id"] for headers, _ in endpoint.received]
    assert ids[0] == ids[1] != ids[2] and notices[0]["data"]["approval_id"] == approval["id"]
    for headers, body in endpoint.received:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
        assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    assert "secret" not in await api.call("GET", "/webhook")
    assert [await api.status("DELETE", "/webhook") for _ in range(2)] == [204, 404]


async def test_a_members_webhook_cannot_be_on_the_server(member, endpoint):
    for url, status in (
        (endpoint.url, 403),
        (endpoint.url.replace("127.0.0.1", "localhost"), 403),
        ("x", 422),
    ):
        async with member.http.put("/api/v1/webhook", json={"url": url}) as response:
            assert response.status == status
