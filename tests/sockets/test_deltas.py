"""The reply that a client shows while attempts at it come and go."""

import asyncio
import signal

import pytest

from tests.support.commands import children
from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.serving import serving

FIRST, SECOND = "A first attempt 🙂 that is long. ", "Again 🙂. "


@pytest.fixture(scope="module")
async def server(model_server, tmp_path_factory):
    async with serving(tmp_path_factory.mktemp("deltas"), model_server, "--workers", "1") as server:
        yield server


@pytest.mark.parametrize("fault", [None, signal.SIGTERM, signal.SIGKILL], ids=["cut", "stop", "kill"])
async def test_a_new_attempt_replaces_the_draft(api, model, server, fault):
    cut, finish = asyncio.Event(), asyncio.Event()

    @model.role
    async def talker(turn):
        if len(model.turns) == 1:
            return Reply(FIRST * 2, chunks=2, pause=cut.wait, cut=True)
        return Reply(SECOND * 3, chunks=3, chunk_delay=0.15, pause=finish.wait)

    session = await api.start("[[talker]]")
    async with api.socket() as socket, api.socket() as late:
        await socket.subscribe(session)
        await eventually(lambda: socket.draft(session) == FIRST)
        if fault:
            children(server, "worker")[0].send_signal(fault)
        else:
            cut.set()
        await eventually(lambda: socket.draft(session) == SECOND, 30)
        await late.subscribe(session)
        await eventually(lambda: late.draft(session) == SECOND)
        finish.set()
        await eventually(lambda: all("COMPLETED" in each.phases(session) for each in (socket, late)))
    assert socket.draft(session) == late.draft(session) == await api.answer(session) == SECOND * 3
    assert "first" not in str(late.of("content_delta", session))
    kinds = [frame["type"] for frame in socket.frames]
    assert kinds[::-1].index("message_saved") < kinds[::-1].index("content_delta")
