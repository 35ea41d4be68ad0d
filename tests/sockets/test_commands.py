"""What a client's frames do."""

import asyncio
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.product import eventually
from tests.support.scripts import held
from tests.support.serving import run_in


async def test_side_tasks_are_started_and_cancelled_by_either_id(member, model):
    held(model)
    main = await member.start("[[held:main]]")

    async def phases():
        return [side["phase"] for side in await member.items(main, "side-tasks")]

    async def handled(session, **data):
        pongs = len(socket.of("pong"))
        await socket.send("cancel_side_task", session, **data)
        await socket.send("ping")
        await eventually(lambda: len(socket.of("pong")) > pongs)

    async with member.socket() as socket:
        for n in range(4):
            await socket.send("create_side_task", main, content=f"[[held:{n}]]")
        await eventually(lambda: len(socket.of("side_task_created", main)) == 4)
        sides = [data["childSessionId"] for data in socket.of("side_task_created")]
        await handled(main, childSessionId=main)
        await handled(main, child=sides[0])
        await socket.send("create_side_task", sides[0], content="nested")
        await handled(sides[0])
        await handled(main, childSessionId=str(sides[2]))
        await eventually(lambda: "CANCELLED" in socket.phases(sides[2]))
        assert await phases() == ["CANCELLED", "RUNNING", "CANCELLED", "RUNNING"]
        await handled(main)
        await eventually(lambda: "CANCELLED" in socket.phases(sides[3]))
    assert await phases() == ["CANCELLED"] * 4
    assert [error["status"] for error in socket.of("error")] == [404, 422, 409]
    assert (await member.get(main))["phase"] == "RUNNING"


async def test_after_unsubscribe_only_news_comes_and_a_new_subscription_fills_the_gap(member):
    session = await member.start(None)
    async with member.socket() as socket:
        await socket.subscribe(session)
        await socket.send("unsubscribe", session)
        await socket.send("unsubscribe", session)
        await socket.send("send_message", session, content="hello")
        await eventually(lambda: "COMPLETED" in socket.phases(session))
        assert {frame["type"] for frame in socket.frames} == {"pong", "subscribed", "session_status"}
        socket.frames.clear()
        await socket.subscribe(session)
    assert [frame.get("seq") for frame in socket.frames] == [1, 2, 3, 4, None]


async def test_messages_sent_just_before_hanging_up_are_kept(member):
    session = await member.start(None)
    async with member.socket() as socket:
        for n in range(10):
            await socket.send("send_message", session, content=f"{n}")

    async def all_there():
        messages = await member.items(session, "messages")
        return [m["content"] for m in messages if m["role"] == "USER"] == list("0123456789")

    await eventually(all_there)


async def test_a_frame_that_waits_for_the_database_holds_up_no_ping(member, server, tmp_path):
    session, flag = await member.start(None), tmp_path / "locked"
    code = f"""
        import os, time
        with transact({session}):
            open("{flag}", "w").close()
            for _ in range(500):
                time.sleep(0.01 * os.path.exists("{flag}"))
    """
    async with member.socket() as socket:
        await socket.subscribe(session)
        locking = asyncio.create_task(run_in(server, code))
        await eventually(flag.exists)
        for content in ("one", "two"):
            await socket.send("send_message", session, content=content)
            await socket.send("ping")
        await eventually(lambda: len(socket.of("pong")) == 3)
        assert not socket.of("message_saved")
        flag.unlink()
        await locking
        await eventually(lambda: {"one", "two"} <= {data["content"] for data in socket.of("message_saved")})


async def test_no_frame_at_all_closes_the_socket_or_fails_the_server(member, server):
    session, loop = await member.start(None), asyncio.get_running_loop()
    text = st.text(st.characters(exclude_categories=()), max_size=8)
    scalars = st.none() | st.booleans() | st.integers() | st.floats() | text
    values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(text, inner), max_leaves=4)
    kinds = "subscribe unsubscribe send_message cancel create_side_task cancel_side_task tool_approval ping"
    names = ["afterSeq", "content", "eventId", "context", "approvalId", "approve", "childSessionId"]
    shaped = st.fixed_dictionaries(
        {"type": st.sampled_from(kinds.split()), "sessionId": st.sampled_from([session, str(session)])},
        optional={"data": st.dictionaries(st.sampled_from(names), values, max_size=3)},
    )
    loose = st.fixed_dictionaries(
        {"type": st.sampled_from(kinds.split()), "sessionId": values, "data": values}
    )
    frames = (shaped | loose | values).map(json.dumps) | st.text(max_size=8) | st.binary(max_size=8)

    async def answers_to(batch):
        async with member.http.ws_connect("/ws/") as raw, asyncio.timeout(20):
            for frame in batch:
                await (raw.send_str(frame) if isinstance(frame, str) else raw.send_bytes(frame))
            await raw.send_json({"type": "cancel", "sessionId": 2**62})  # answered after all the rest
            answers = []
            while (answer := await raw.receive_json())["sessionId"] != 2**62:
                answers.append(answer)
            return answers

    @settings(derandomize=True, database=None, deadline=None, max_examples=100)
    @given(st.lists(frames, min_size=3, max_size=8))
    def check(batch):
        for answer in asyncio.run_coroutine_threadsafe(answers_to(batch), loop).result():
            if answer["type"] == "error":
                assert answer["data"]["status"] in (404, 409, 422) and answer["data"]["detail"]

    await asyncio.to_thread(check)
    assert "Traceback" not in server.log.read_text()
