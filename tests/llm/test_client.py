"""Connections, stalls, addresses and Ollama's window."""

import asyncio
import socket
import ssl
import subprocess
from dataclasses import replace

import pytest
from aiohttp import web

from sessions_app.llm import stall_timer
from sessions_app.llm.client import Client
from sessions_app.llm.pieced_body import PIECES_PER_WRITE
from sessions_app.llm.types import Refused, Reply, Transient, Usage
from tests.llm.support import DONE, KEY, asking, body_of, data, delta, go_on


def holds_open(provider, first, repeated=b""):
    """Returns an event that is set when the client hangs up."""
    hung_up = asyncio.Event()

    async def handler(request):
        response = await provider.open_stream(request)
        try:
            await response.write(first)
            while True:
                await asyncio.sleep(0.01)
                await response.write(repeated)
        finally:
            hung_up.set()

    provider.handler = handler
    return hung_up


@pytest.fixture
async def impatient(monkeypatch):
    monkeypatch.setenv("RETINUE_STALL_SECONDS", "0.2")
    client = Client()
    yield client
    await client.close()


async def test_a_history_that_takes_many_writes_arrives_whole(llm, provider):
    conversation = asking(provider.endpoint())
    for n in range(PIECES_PER_WRITE + 1):
        go_on(conversation, Reply(f"{n} 😀" * 200, "", [], Usage(), {}, False))
    await llm.complete(conversation)
    assert provider.bodies == [body_of(conversation)]


async def test_a_cancel_closes_the_connection(llm, provider):
    hung_up, started = holds_open(provider, delta(content="Hi")), asyncio.Event()
    call = asyncio.create_task(llm.complete(asking(provider.endpoint()), on_text=lambda _: started.set()))
    await started.wait()
    call.cancel()
    await asyncio.wait_for(hung_up.wait(), 5)
    assert call.cancelled()


@pytest.mark.parametrize("repeated", [b"", b": still here\n\n"], ids=["silence", "only keep-alives"])
async def test_a_stalled_stream_times_out(impatient, provider, repeated):
    hung_up = holds_open(provider, delta(content="Hi"), repeated)
    with pytest.raises(Transient, match=r"nothing for 0\.2 seconds"):
        await impatient.complete(asking(provider.endpoint()))
    await asyncio.wait_for(hung_up.wait(), 5)


async def test_a_server_that_never_answers_times_out(impatient, provider):
    provider.handler = lambda request: asyncio.Event().wait()
    with pytest.raises(Transient, match="nothing for"):
        await impatient.complete(asking(provider.endpoint()))


async def test_a_slow_stream_is_not_a_stalled_one(impatient, provider):
    async def handler(request):
        response = await provider.open_stream(request)
        for _ in range(40):
            await response.write(delta(content="."))
            await asyncio.sleep(0.02)
        await response.write(delta("stop"))
        return response

    provider.handler = handler
    assert (await impatient.complete(asking(provider.endpoint()))).text == "." * 40


@pytest.mark.parametrize("ending", [b"", DONE])
async def test_a_whole_reply_counts_though_the_connection_stays_open(
    impatient, provider, ending, monkeypatch
):
    monkeypatch.setattr(stall_timer, "AFTER_THE_REPLY", 0.1)
    holds_open(provider, delta("stop", content="Hi") + ending, b": still here\n\n")
    assert (await impatient.complete(asking(provider.endpoint()))).text == "Hi"


async def test_a_bad_stall_setting_is_named(monkeypatch):
    monkeypatch.setenv("RETINUE_STALL_SECONDS", "5m")
    with pytest.raises(ValueError, match="RETINUE_STALL_SECONDS"):
        Client()


async def test_a_cut_connection_is_transient(reply_to, provider):
    async def handler(request):
        response = await provider.open_stream(request)
        await response.write(delta(content="Half"))
        request.transport.close()
        return response

    provider.handler = handler
    with pytest.raises(Transient):
        await reply_to()
    assert len(provider.requests) == 1


async def test_connections_are_reused_and_a_stale_one_costs_no_retry(reply_to, provider):
    answer, seen = provider.handler, []

    async def handler(request):
        seen.append(request.transport)
        if seen.count(request.transport) == 3:
            request.transport.abort()
            return web.Response()
        return await answer(request)

    provider.handler = handler
    assert [(await reply_to()).text for _ in range(3)] == ["ok"] * 3
    assert seen[0] is seen[1] is seen[2] is not seen[3]


async def test_a_closed_port_is_transient(llm, provider):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        endpoint = replace(provider.endpoint(), base_url=f"http://127.0.0.1:{bound.getsockname()[1]}")
        with pytest.raises(Transient, match=r"connection to 127\.0\.0\.1 failed"):
            await llm.complete(asking(endpoint))


async def test_a_listeners_own_error_is_not_taken_for_the_providers(llm, provider):
    with pytest.raises(KeyError):
        await llm.complete(asking(provider.endpoint()), on_text={}.__getitem__)


@pytest.mark.parametrize(
    "change",
    [
        {"base_url": "localhost:1/v1"},
        {"base_url": "http://["},
        {"api_key": "a\nb"},
        {"extra_headers": (("X-Team", "a\r\nHost: b"),)},
    ],
)
async def test_bad_settings_are_refused_before_anything_is_sent(llm, provider, change):
    endpoint = replace(provider.endpoint(), **change)
    with pytest.raises(Refused, match=r"base URL|API key|Extra header 1"):
        await llm.complete(asking(endpoint))
    assert await llm.window(endpoint) is None and not provider.requests


async def test_loosely_written_settings(llm, provider):
    await llm.complete(
        asking(replace(provider.endpoint(), base_url=f" {provider.url}/v1/?v=2 ", api_key=f"{KEY}\r\n"))
    )
    await llm.complete(
        asking(replace(provider.endpoint(), base_url=provider.url.replace("//", "//me:secret@")))
    )
    await llm.complete(asking(replace(provider.endpoint(), api_key="")))
    assert provider.requests[0].path_qs == "/v1/chat/completions?v=2"
    assert [r.headers.get("Authorization") for r in provider.requests] == [
        f"Bearer {KEY}",
        "Basic bWU6c2VjcmV0",
        None,
    ]


async def test_a_redirect_is_not_followed(reply_to, provider):
    provider.answers({}, 307, {"Location": f"{provider.url}/elsewhere"})
    with pytest.raises(Refused, match="elsewhere"):
        await reply_to()
    assert len(provider.requests) == 1


async def test_the_environments_proxy_is_used_except_for_loopback(llm, provider, monkeypatch):
    monkeypatch.setenv("http_proxy", provider.url.replace("//", "//me:secret@"))
    monkeypatch.setenv("no_proxy", "")
    await llm.complete(asking(replace(provider.endpoint(), base_url="http://model.invalid/v1")))
    await llm.complete(asking(provider.endpoint()))
    proxied, direct = provider.requests
    assert proxied.host == "model.invalid" and proxied.headers["Proxy-Authorization"] == "Basic bWU6c2VjcmV0"
    assert "Proxy-Authorization" not in direct.headers


async def test_an_offices_certificate_is_trusted_once_it_is_named(llm, provider, monkeypatch, tmp_path):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out office.pem -subj /CN=office"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "office.pem", tmp_path / "key.pem")
    await web.TCPSite(provider.runner, "127.0.0.1", 0, ssl_context=context).start()
    endpoint = replace(
        provider.endpoint(), base_url=f"https://127.0.0.1:{provider.runner.addresses[1][1]}/v1"
    )
    with pytest.raises(Refused, match="not trusted"):
        await llm.complete(asking(endpoint))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "office.pem"))
    assert (await llm.complete(asking(replace(endpoint, name="after a restart")))).text == "ok"


async def test_other_servers_are_not_asked_for_a_window(llm, provider, reply_to):
    await reply_to()
    assert await llm.window(provider.endpoint(name="gpt-4o")) is None
    assert await llm.window(provider.endpoint(context_window=9000)) == 9000
    assert len(provider.requests) == 1


@pytest.fixture
async def ollama(provider, reply_to):
    """A provider that one reply has shown to be Ollama."""
    choice = {"delta": {"content": "ok"}, "finish_reason": "stop"}
    await reply_to(data({"choices": [choice], "system_fingerprint": "fp_ollama"}))
    return provider


@pytest.mark.parametrize(
    ("running", "shown", "window"),
    [({"context_length": 8192}, "", 8192), ({}, "stop x\nnum_ctx   6000", 6000), ({}, "", 4096)],
)
async def test_ollama_is_asked_once_for_the_window_that_it_loads(llm, ollama, running, shown, window):
    models = []

    async def handler(request):
        if request.path == "/api/generate":
            models.append({"name": "model:latest", **running})
        return web.json_response({"models": models, "parameters": shown})

    ollama.handler = handler
    assert await asyncio.gather(*(llm.window(ollama.endpoint()) for _ in range(20))) == [window] * 20
    assert [request.path for request in ollama.requests[1:4]] == ["/api/ps", "/api/generate", "/api/ps"]
    assert len(ollama.requests) <= 5


@pytest.mark.parametrize(("body", "status"), [({}, 500), ([], 200), ({"models": [1]}, 200)])
async def test_a_window_that_ollama_does_not_give_is_unknown(llm, ollama, body, status):
    ollama.answers(body, status)
    assert await llm.window(ollama.endpoint()) is None


def trickles(provider, *pieces, then="end"):
    """Sends the pieces a moment apart. Returns an event that is set when all have been sent."""
    sent = asyncio.Event()

    async def handler(request):
        response = await provider.open_stream(request)
        for piece in pieces:
            await response.write(piece)
            await asyncio.sleep(0.01)
        sent.set()
        if then == "break":
            request.transport.abort()
        elif then == "hold":
            await asyncio.sleep(5)
        return response

    provider.handler = handler
    return sent


@pytest.mark.parametrize("then", ["end", "break", "hold"])
async def test_an_unwatched_reply_comes_whole_in_fewer_pieces_however_its_body_ends(llm, provider, then):
    trickles(provider, *(delta(content=letter) for letter in "abcdefgh"), delta("stop"), DONE, then=then)
    pieces = []
    reply = await llm.complete(asking(provider.endpoint()), on_text=pieces.append, is_watched=lambda: False)
    assert reply.text == "".join(pieces) == "abcdefgh" and len(pieces) < 8
    assert len(provider.requests) == 1


async def test_a_cancel_keeps_the_unwatched_text_that_had_arrived(llm, provider):
    sent, pieces = trickles(provider, *(delta(content=letter) for letter in "abc"), then="hold"), []
    call = llm.complete(asking(provider.endpoint()), on_text=pieces.append, is_watched=lambda: False)
    calling = asyncio.create_task(call)
    await sent.wait()
    calling.cancel()
    with pytest.raises(asyncio.CancelledError):
        await calling
    assert "".join(pieces) == "abc"
