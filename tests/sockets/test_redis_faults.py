"""Sockets and workers while Redis is emptied, away or restarted."""

import asyncio

import pytest
import redis

from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, held
from tests.support.serving import serving

READ = call("read_file", path="note.txt")


@pytest.fixture(scope="module")
async def server(model_server, tmp_path_factory, broker):
    folder = tmp_path_factory.mktemp("redis")
    async with serving(folder, model_server, "--workers", "1", RETINUE_REDIS_URL=broker.url()) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


def listeners(broker, group):
    with redis.Redis.from_url(broker.url()) as client:
        return client.pubsub_channels(f"*__{group}")


async def test_frames_stay_complete_and_in_order(api, model, broker):
    @model.role
    async def reader(turn):
        await asyncio.sleep(0.03)
        if fault := {5: broker.flush, 10: broker.stop, 20: broker.start, 40: broker.stop}.get(turn.step):
            await asyncio.to_thread(fault)
        return Reply("Reading.", [READ] if turn.step < 45 else [])

    session = await api.start(None)
    async with api.socket() as socket:
        await socket.subscribe(session)
        await api.say(session, "[[reader]]")
        await eventually(lambda: "COMPLETED" in socket.phases(session), 30)  # with Redis still away
    broker.start()
    saved = [frame["data"]["messageId"] for frame in socket.stored(session) if "role" in frame["data"]]
    assert saved == [message["id"] for message in await api.items(session, "messages")]
    assert len(saved) == 92


async def test_a_subscription_made_while_redis_is_away_goes_live_by_itself(api, model, broker, server):
    finish = asyncio.Event()

    @model.role
    async def talker(turn):
        return Reply("First half. Second half", chunks=2, pause=finish.wait)

    session = await api.start("[[talker]]")
    await eventually(lambda: model.turns_of("talker"))
    logged = len(server.log.read_text())
    broker.stop()
    async with api.socket() as socket:
        await socket.subscribe(session)
        assert socket.phases(session) == ["RUNNING"]
        await asyncio.sleep(1.5)
        broker.start()
        await eventually(lambda: socket.draft(session) == "First half. ")
        finish.set()
        await eventually(lambda: "COMPLETED" in socket.phases(session))
    assert len(server.log.read_text()[logged:].splitlines()) <= 8


async def test_news_and_the_workers_channel_come_back(api, model, broker):
    held(model)
    async with api.socket() as socket:
        broker.stop()
        broker.start()
        await eventually(lambda: listeners(broker, "workers") and listeners(broker, "user.*"))
        session = await api.start("[[held]]")
        await eventually(lambda: socket.phases(session) == ["RUNNING"])
        await socket.subscribe(session)
        await eventually(lambda: listeners(broker, f"session.{session}"))
    await eventually(lambda: not listeners(broker, "user.*") and not listeners(broker, "session.*"))
