"""What a client that reads slowly, or not at all, may cost."""

import asyncio
import json

import aiohttp
import pytest

from tests.operations.support import stalled_subscriber
from tests.support.product import Client, eventually
from tests.support.serving import memory_cap, run_in, serving, store_messages

MESSAGES, CHARACTERS = 1000, 200_000


@pytest.fixture(scope="module")
async def server(model_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("slow")
    async with serving(folder, model_server, "--workers", "0", RETINUE_SLOW_CLIENT_SECONDS=2) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


@pytest.fixture(scope="module")
async def huge(server, tokens):
    """A session with 200 MB of history."""
    client = Client(server, tokens["member"])
    session = await client.start(None)
    await client.close()
    await store_messages(server, session, MESSAGES, CHARACTERS)
    return session


async def subscribed(client, session, after=0):
    """A socket that reads only when it is told to."""
    raw = await client.http.ws_connect("/ws/", max_msg_size=0)
    await raw.send_json({"type": "subscribe", "sessionId": session, "data": {"afterSeq": after}})
    return raw


async def read_seqs(raw, upto, dawdle=0):
    seqs = []
    async with asyncio.timeout(60):
        async for message in raw:
            if seq := message.json().get("seq"):
                seqs.append(seq)
            if seq == upto:
                break
            if len(seqs) <= dawdle:
                await asyncio.sleep(0.05)
    return seqs


async def test_a_huge_replay_keeps_pace_with_a_slow_reader(member, server, huge):
    with memory_cap(server, 50):
        async with await subscribed(member, huge) as raw:
            assert await read_seqs(raw, MESSAGES, dawdle=60) == list(range(1, MESSAGES + 1))


async def test_a_reader_that_has_stopped_is_closed_and_can_resume(member, server, huge):
    with memory_cap(server, 50):
        async with await subscribed(member, huge) as raw:
            await asyncio.sleep(4)
            seqs = await read_seqs(raw, MESSAGES)
            assert raw.close_code == 4408
        async with await subscribed(member, huge, after=seqs[-1]) as raw:
            assert seqs + await read_seqs(raw, MESSAGES) == list(range(1, MESSAGES + 1))


async def test_a_subscriber_that_falls_behind_live_catches_up_from_the_database(member, server):
    session = await member.start(None)
    async with await subscribed(member, session) as raw:
        assert (await raw.receive_json())["type"] == "subscribed"
        with memory_cap(server, 70):
            storing = asyncio.create_task(store_messages(server, session, 500, CHARACTERS))
            assert await read_seqs(raw, 500, dawdle=60) == list(range(1, 501))
            await storing


async def test_a_client_that_is_owed_too_much_that_cannot_be_replayed_is_closed(member, server):
    session = await member.start(None)
    code = f"""
        import time
        for _ in range(90):
            with transact({session}) as tx:
                tx.emit(tx.session({session}), "subagent_session_created", {{"task": "x" * 1_000_000}})
            time.sleep(0.005)
    """
    async with member.http.ws_connect("/ws/", max_msg_size=0) as raw:
        with memory_cap(server, 110):
            await run_in(server, code)
        assert len(await read_seqs(raw, 90)) < 90
        assert raw.close_code == 4408


async def test_a_page_of_huge_messages_is_sent_as_it_is_read(member, server, huge):
    with memory_cap(server, 50):
        async with member.http.get(f"/api/v1/sessions/{huge}/messages?limit=1000&offset=1") as response:
            await asyncio.sleep(1)
            page = json.loads(await response.read())
    assert page["count"] == MESSAGES
    assert [int(item["content"][:5].split()[0]) for item in page["items"]] == list(range(1, MESSAGES))
    assert {len(item["content"]) for item in page["items"]} == {CHARACTERS}


async def test_a_page_that_nobody_reads_is_given_up(member, server, huge):
    with memory_cap(server, 50):
        async with member.http.get(f"/api/v1/sessions/{huge}/messages?limit=1000") as response:
            await asyncio.sleep(3.5)
            with pytest.raises(aiohttp.ClientError):
                await response.read()


async def test_a_stored_frame_too_large_for_a_socket_is_cut_and_blocks_nothing(member, server):
    session = await member.start(None)
    code = f"""
        with transact({session}) as tx:
            session = tx.session({session})
            calls = [{{"id": "c", "name": "write_file", "arguments": "y" * 10**7}}]
            reply = new_message(tx, session, Role.ASSISTANT, "x" * 10**7, tool_calls=calls, position=0)
            tx.show(session, reply)
            tx.show(session, new_message(tx, session, Role.USER, "after"))
    """
    async with member.socket() as live, member.socket() as late:
        await live.subscribe(session)
        await run_in(server, code)
        await late.subscribe(session)
        await eventually(lambda: len(live.stored(session)) == 2)
    assert live.stored(session) == late.stored(session)
    cut, after = late.of("message_saved")
    assert cut["truncated"] and cut["content"] == "x" * 10_000 and after["content"] == "after"
    assert [(call["id"], call["name"]) for call in cut["toolCalls"]] == [("c", "write_file")]
    assert len((await member.items(session, "messages"))[0]["content"]) == 10**7


@pytest.mark.parametrize("how", ["live", "replayed", "each its own"])
async def test_a_hundred_stalled_sockets_hold_little(member, api, server, how):
    sessions = [await member.start(None) for _ in range(30 if how == "each its own" else 1)]
    code = f"""
        for pk in {sessions} * 2:  # one message would fit in the kernel's buffers
            with transact(pk) as tx:
                tx.show(tx.session(pk), new_message(tx, tx.session(pk), Role.USER, "x" * 4_000_000))
    """
    if how == "replayed":
        await run_in(server, code)
    with memory_cap(server, 150 if how == "each its own" else 70):
        sockets = [await stalled_subscriber(member, sessions[n % len(sessions)]) for n in range(100)]
        if how != "replayed":
            await run_in(server, code)
        async with api.socket() as others:
            await others.subscribe(await api.start(None))
        await asyncio.sleep(1.5)
    for each in sockets:
        each.close()
