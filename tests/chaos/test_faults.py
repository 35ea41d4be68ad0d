"""One fault at a time, and what waiting costs."""

import asyncio
import contextlib
import json

import psutil
import pytest
import redis

from tests.support.commands import children
from tests.support.product import Client, alive, eventually, kill, tree
from tests.support.scripted_model import Reply
from tests.support.scripts import call, held, lead, script, spawn
from tests.support.serving import run_in, serving

CLAIMS = 'print(list(Session.objects.exclude(worker="").values_list("id", flat=True)))'


@pytest.fixture(scope="module")
async def server(model_server, tmp_path_factory, broker):
    variables = {"RETINUE_REDIS_URL": broker.url(), "RETINUE_STALL_SECONDS": 3}
    async with serving(
        tmp_path_factory.mktemp("faults"), model_server, "--workers", "1", **variables
    ) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


def jobs(broker):
    """The sessions of all RQ jobs, queued or under way."""
    with redis.Redis.from_url(broker.url()) as client:
        found = [client.hget(key, "description") for key in client.scan_iter("rq:job:*", _type="hash")]
    return [int(description.split()[-1]) for description in found if description]


def talk_forever(model):
    @model.role
    async def talker(turn):
        return Reply("." * 3000, chunks=3000, chunk_delay=0.1)


async def test_a_session_that_waits_holds_no_claim_and_no_job(api, model, server, broker):
    talk_forever(model)
    script(model, "writer", call("write_file", path="new.txt", content="text"))
    script(model, "parks", spawn("writer:a"))
    script(model, "waits", spawn("writer:b"), call("wait_subagents"))
    script(model, "delegates", call("delegate", agent_type="worker", task="[[writer:c]]"))
    parents = [
        await api.start(f"[[{role}]]", permission_level="ASK") for role in ("parks", "waits", "delegates")
    ]
    with_no_runner = await api.start("[[writer:d]]", execution_mode="LOCAL")
    working = await api.start("[[talker]]")
    for parent in parents:
        await api.parked(parent)
        await eventually(lambda parent=parent: api.items(parent, "approvals"))

    await eventually(lambda: jobs(broker) == [working])
    async with api.socket() as socket:
        assert json.loads(await run_in(server, CLAIMS)) == [working]
        await asyncio.sleep(1.5)  # a sweep that took them for overdue would have queued them by now
    assert (jobs(broker), socket.of("session_status")) == ([working], [])
    assert (await api.get(with_no_runner))["phase"] == "RUNNING"


async def test_work_goes_on_while_redis_is_emptied_again_and_again(api, model, broker, server):
    script(model, "child", call("read_file", path="note.txt"))
    lead(model, *(spawn(f"child:{n}") for n in range(20)))
    [worker] = children(server, "worker")

    async def keep_emptying():
        for _ in range(600):
            await asyncio.sleep(0.05)
            broker.flush()

    emptying = asyncio.create_task(keep_emptying())
    try:
        # A stopped worker takes one job at most, so the others are certain to be lost.
        worker.suspend()
        sessions = [await api.start(f"[[{role}]]") for role in ("lead", "child:b", "child:c")]
        await eventually(lambda: not jobs(broker))
        worker.resume()
        assert [await api.answer(each) for each in sessions] == ["seen 20", "RESULT(b)", "RESULT(c)"]
    finally:
        worker.resume()
        emptying.cancel()
    assert len(await api.cards(sessions[0])) == 20
    assert len(model.turns_of("child")) == 22 * 2
    with redis.Redis.from_url(broker.url()) as client:
        await eventually(lambda: client.scard("rq:workers") == 1)


async def test_a_stalled_stream_is_closed_and_asked_for_again(api, model):
    @model.role
    async def stalls(turn):
        if len(model.turns) == 1:
            return Reply("Half of this is lost.", chunks=2, pause=asyncio.Event().wait)
        return Reply("The whole answer.")

    session = await api.start("[[stalls]]")
    assert await api.answer(session) == "The whole answer."
    assert [turn.aborted for turn in model.turns] == [True, False]
    stopped = ["stopped" in message["metadata"] for message in await api.items(session, "messages")]
    assert stopped == [False, True, False]


async def test_a_cancel_ends_streams_and_commands_while_redis_is_down(api, model, broker, server):
    talk_forever(model)
    script(model, "sleeper", call("shell", command="sleep 600"))
    lead(model, spawn("talker"), spawn("sleeper"))
    session = await api.start("[[lead]]")

    def sleeping():
        with contextlib.suppress(psutil.Error):
            return [each for each in tree(server.serve) if each.name() == "sleep"]

    [command] = await eventually(sleeping)
    [stream] = await eventually(lambda: model.turns_of("talker"))
    broker.stop()
    try:
        await api.post(f"/sessions/{session}/cancel")
        await api.stopped(session, 2)
        await eventually(lambda: stream.aborted and not alive(command), 2)
    finally:
        broker.start()


async def test_a_run_that_loses_five_workers_fails_and_its_parent_is_told(alone, model):
    gates = held(model)
    script(model, "lead", spawn("held"))
    await alone.server.start("--workers", "0")
    session = await alone.start("[[lead]]")
    for attempt in range(1, 6):
        worker = alone.server.launch("worker")
        await eventually(lambda attempt=attempt: len(model.turns_of("held")) == attempt, 30)
        await alone.parked(session)
        kill([psutil.Process(worker.pid)])
    gates[""].set()  # a sixth attempt would succeed
    alone.server.launch("worker")

    await alone.answer(session)
    assert await alone.outcomes(session) == [("FAILED", "DELIVERED")]
    assert model.turns_of("lead")[-1].text.count("lost 5 workers in a row") == 1
    assert len(model.turns_of("held")) == 5


async def test_a_session_that_kills_its_workers_fails_alone(alone, model):
    gates, server = held(model), alone.server
    await server.start("--workers", "0")
    other = Client(server, await server.token("bo"))
    workers = [server.launch("worker")]

    @model.role
    async def killer(turn):
        workers[-1].kill()
        workers.append(server.launch("worker"))
        await asyncio.Event().wait()

    bystander = await alone.start("[[held]]")
    await eventually(lambda: model.turns_of("held"), 30)
    state = await other.ended(await other.start("[[killer]]"), 240)
    await other.close()
    assert state["phase"] == "FAILED" and "workers in a row" in state["error"]
    gates[""].set()
    assert await alone.answer(bystander, 120) == "RESULT()"


async def test_a_worker_that_thaws_adds_nothing_to_a_session_that_was_taken_over(alone, model):
    @model.role
    async def talker(turn):
        is_first = len(model.turns) == 1
        return (
            Reply("Half of this is lost.", chunks=2, pause=asyncio.Event().wait)
            if is_first
            else Reply("Whole.")
        )

    await alone.server.start("--workers", "0")
    frozen = psutil.Process(alone.server.launch("worker").pid)
    async with alone.socket() as socket:
        session = await alone.start("[[talker]]")
        await socket.subscribe(session)
        await eventually(lambda: socket.draft(session), 30)
    frozen.suspend()
    await run_in(alone.server, "Worker.objects.all().delete()")  # as when its lease has run out
    alone.server.launch("worker")
    assert await alone.answer(session) == "Whole."
    paid = (await alone.get(session))["usage"]
    frozen.resume()
    await alone.until(session, lambda state: state["usage"] != paid)
    assert await alone.answer(session) == "Whole."
