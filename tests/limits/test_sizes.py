"""Requests and frames that are large, too large or too intricate."""

import asyncio
import json

import pytest

from tests.support.product import eventually
from tests.support.serving import memory_cap

MIB = 1 << 20
LOGS = {"ascii": "a line\n", "chinese": "日志行\n", "emoji": "🙂"}
INTRICATE = {
    "deep": '{"type": "ping", "data": {"a": ' + "[" * 40 + "]" * 40 + "}}",
    "very deep": "[" * 5_000_000,
    "wide": "[" + "{}," * 5_000_000 + "{}]",
    "many strings": "[" + '"ab",' * 3_000_000 + '""]',
}


async def exchange(server, head, pieces=()):
    """The status and detail that answer a request which has no token."""
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    async with asyncio.timeout(20):
        writer.write(f"{head}\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n".encode())
        for piece in pieces:
            writer.write(piece)
            await writer.drain()
        status = int((await reader.readuntil(b"\r\n\r\n")).split()[1])
        body = await reader.readuntil(b"}")
    writer.close()
    return status, json.loads(body[body.index(b"{") :])["detail"]


@pytest.mark.parametrize("kind", LOGS)
async def test_a_pasted_log_of_a_million_characters_passes_both_ways(member, kind):
    log = (LOGS[kind] * 1_000_000)[:1_000_000]
    session = await member.start(log)
    await member.answer(session)
    async with member.socket() as socket:
        await socket.subscribe(session)
        await socket.send("send_message", session, content=log)
        await eventually(lambda: socket.phases(session).count("COMPLETED") == 2)
    assert [data["content"] for data in socket.of("message_saved")] == [log, "ok"] * 2
    assert [message["content"] for message in await member.items(session, "messages")] == [log, "ok"] * 2


@pytest.mark.parametrize("expect", ["", "\r\nExpect: 100-continue"])
@pytest.mark.parametrize(("path", "most"), [("sessions", 16), ("sessions/from-archive", 272)])
async def test_a_body_declared_too_large_is_refused_before_it_is_sent(server, path, most, expect):
    head = f"POST /api/v1/{path} HTTP/1.1\r\nContent-Length: {most * MIB + 1}{expect}"
    assert await exchange(server, head) == (413, f"This request may have at most {most} MiB.")


async def test_a_chunked_body_is_refused_even_to_a_client_that_reads_last(server):
    chunks = [b"100000\r\n" + b"x" * MIB + b"\r\n"] * 200
    with memory_cap(server, 30):
        status, _ = await exchange(server, "POST /login/ HTTP/1.1\r\nTransfer-Encoding: chunked", chunks)
    assert status == 413


async def test_a_chunked_body_within_the_limit_arrives_whole(member):
    async def pieces():
        for piece in (b'{"prompt": "', b"x" * MIB, b'y"}'):
            yield piece

    async with member.http.post("/api/v1/sessions", data=pieces()) as response:
        session = (await response.json())["id"]
    assert (await member.items(session, "messages"))[0]["content"] == "x" * MIB + "y"


async def test_a_large_upload_waits_on_disk(server):
    head = "POST /api/v1/sessions/from-archive HTTP/1.1\r\nContent-Type: multipart/form-data; boundary=b"
    with memory_cap(server, 30):
        status, _ = await exchange(server, f"{head}\r\nContent-Length: {100 * MIB}", [b"x" * MIB] * 100)
    assert status == 401


async def test_too_large_a_frame_gets_an_error_and_the_socket_stays_open(member, server):
    async with member.socket() as socket:
        with memory_cap(server, 30):
            await socket.raw.send_str("x" * (64 * MIB))
            await socket.send("ping")
            await eventually(lambda: len(socket.of("pong")) == 2)
    assert socket.of("error") == [{"status": 413, "detail": "This frame may have at most 16 MiB."}]


async def test_too_long_a_message_is_refused(member):
    assert await member.status("POST", "/sessions", prompt="x" * 4_000_001) == 413


@pytest.mark.parametrize("kind", INTRICATE)
async def test_intricate_json_is_refused_before_it_fills_memory(member, server, kind):
    async with member.socket() as socket:
        with memory_cap(server, 130):
            async with member.http.post("/api/v1/sessions", data=INTRICATE[kind]) as response:
                assert response.status == 422
                detail = (await response.json())["detail"]
            await socket.raw.send_str(INTRICATE[kind])
            [error] = await eventually(lambda: socket.of("error"))
    assert detail == error["detail"] == "JSON may be 32 levels deep, and hold 10,000 values."


async def test_a_flood_of_frames_waits_in_the_network_and_none_is_lost(member, server):
    async with member.socket() as socket:
        with memory_cap(server, 40):
            for n in range(1, 1501):
                await socket.send("cancel", 10**9 + n, padding="x" * 100_000)
            await eventually(lambda: len(socket.of("error")) == 1500, 60)
    assert [frame["sessionId"] - 10**9 for frame in socket.frames[1:]] == list(range(1, 1501))
