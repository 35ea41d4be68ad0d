"""Nothing that one user or one stray record does can end or fill what all users share."""

import asyncio
import socket
import subprocess
import sys

import aiohttp
import pytest
import redis
import rq
from rq.serializers import JSONSerializer

from config.web.transport.handler import PooledHandler
from sessions_app.models import Event
from sessions_app.store.outbox import JOB_FUNCTION, Outbox, queue
from tests.support.commands import children
from tests.support.product import eventually
from tests.support.serving import run_in, serving


@pytest.fixture(scope="module")
async def server(model_server, tmp_path_factory, broker):
    folder = tmp_path_factory.mktemp("shared")
    async with serving(folder, model_server, RETINUE_REDIS_URL=broker.url()) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


async def test_a_worker_runs_no_job_but_its_own(api, server, broker, tmp_path):
    [worker] = children(server, "worker")
    with redis.Redis.from_url(broker.url()) as client:
        main = rq.Queue("main", client, serializer=JSONSerializer)
        main.enqueue("os.mkdir", str(tmp_path / "ran"))
        main.enqueue("no.such.module", 1, 1)
        for args in [(), ("1", "1"), (2**70, 1), (1, 1, 1)]:
            main.enqueue(JOB_FUNCTION, *args)
        client.set("rq:job:text", "not a hash")
        client.hset("rq:job:damaged", mapping={"data": "x", "created_at": "yesterday"})
        client.rpush(main.key, "text", "damaged", b"\xff")
        for channel in client.pubsub_channels("*workers"):
            client.publish(channel, b"\xc1")
    assert await api.ask("Hello") == "ok"
    assert server.log.read_text().count("is not one of Retinue's, so it was deleted") == 8
    assert not (tmp_path / "ran").exists() and children(server, "worker") == [worker]


@pytest.mark.django_db
def test_a_frame_that_cannot_be_encoded_holds_back_no_job(caplog):
    outbox = Outbox()
    outbox.stored.append((1, Event(session_id=1, seq=1, type="odd", data={"value": object()})))
    outbox.messages.append(("group", {"value": 2**70}))
    outbox.jobs[2] = 2
    outbox.send()
    assert [job.args for job in queue("main").jobs] == [[2, 2]]
    assert caplog.text.count("could not be encoded") == 2


@pytest.mark.parametrize(
    "start", ["start_essential_thread('part', lambda: 1 / 0)", "start_essential_task('part', fail())"]
)
def test_a_process_does_not_outlive_an_essential_part(start):
    code = (
        "import asyncio\nfrom sessions_app.common.essential import *\n"
        f"async def fail(): 1 / 0\nasync def main(): {start}; await asyncio.sleep(60)\nasyncio.run(main())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=30)
    assert done.returncode == 1 and "The part failed" in done.stderr and "ZeroDivisionError" in done.stderr


async def test_healthz_says_when_a_worker_is_lost(server):
    async def answers(status):
        async with aiohttp.request("GET", f"{server.url}/healthz") as response:
            return response.status == status and await response.json()

    children(server, "worker")[0].kill()
    assert (await eventually(lambda: answers(503)))["detail"].startswith("Only 0 of this server's 1 workers")
    assert await eventually(lambda: answers(200), 60) == {"detail": "Ready.", "workers": 1}


async def test_one_users_waiting_requests_leave_threads_for_the_others(api, member, server):
    """Each of these waits three seconds for a runner. New tokens do not buy a larger share."""
    session = await member.start(None, execution_mode="LOCAL")
    code = f"""
        from sessions_app.actions.accounts import issue_token
        Session.objects.filter(pk={session}).update(computer="away")
        print(*(issue_token(User.objects.get(username="bo")) for _ in range(100)))
    """
    waiting = []
    for token in (await run_in(server, code)).split():
        waiting.append(raw := socket.create_connection(("127.0.0.1", server.port)))
        head = f"Host: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n"
        raw.sendall(f"GET /api/v1/sessions/{session}/patch HTTP/1.1\r\n{head}\r\n".encode())
    assert await api.ask("Hello") == "ok"
    assert await member.status("POST", f"/sessions/{session}/cancel") == 202
    [web] = children(server, "web")
    assert web.num_threads() < 40
    assert b" 409 " in await asyncio.to_thread(waiting[0].recv, 100)
    for raw in waiting:
        raw.close()


async def test_a_view_can_read_its_body_after_daphne_has_given_the_request_up(monkeypatch):
    handler, loop = PooledHandler(), asyncio.get_running_loop()
    reached, given_up, bodies = asyncio.Event(), asyncio.Event(), []

    def slow_view(request):
        loop.call_soon_threadsafe(reached.set)
        asyncio.run_coroutine_threadsafe(given_up.wait(), loop).result()
        bodies.append(request.body)

    async def receive():
        return {"type": "http.request", "body": b"sent"}

    monkeypatch.setattr(handler, "get_response", slow_view)
    scope = {"type": "http", "method": "POST", "path": "/", "headers": []}
    serving_it = asyncio.create_task(handler(scope, receive, None))
    await reached.wait()
    serving_it.cancel()
    await asyncio.wait([serving_it], timeout=1)
    given_up.set()
    assert await eventually(lambda: bodies) == [b"sent"]
