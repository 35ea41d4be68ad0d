"""A runner and a server of different releases do no work together, and the runner says what to do."""

import asyncio
import tomllib
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as MockServer

from sessions_app.common.release import VERSION
from sessions_app.runner.presence import new_name
from sessions_app.runner.protocol import PATH
from tests.runner.support import Peer, local, waits_for_runner
from tests.workspace_flows.support import shell

TOP = Path(__file__).parents[2]


def test_the_version_is_the_same_everywhere():
    assert tomllib.loads((TOP / "pyproject.toml").read_text())["project"]["version"] == VERSION
    assert f"\n## {VERSION} (" in (TOP / "CHANGELOG.md").read_text()


@pytest.mark.parametrize(("says", "named"), [("9.1.0", "9.1.0"), (None, "0.1.0")])
async def test_a_runner_names_the_version_to_install(launch, workspace, says, named):
    done = asyncio.Event()

    async def accept(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        if says:
            await Peer(socket).send("version", version=says)
        await done.wait()
        return socket

    app = web.Application()
    app.router.add_get(PATH, accept)
    async with MockServer(app) as mock:
        runner = launch(str(mock.make_url("/")), "token", workspace)
        code = await runner.exit_code()
        done.set()
    assert code == 1 and "Connected" not in runner.output
    assert f"runs Retinue {named}, and this is {VERSION}. Install {named} here" in runner.output


@pytest.mark.parametrize("protocols", [(), ("retinue-9.1.0",)])
async def test_the_server_offers_no_call_to_a_runner_of_another_version(api, model, protocols):
    session = await local(api, model, shell("true"))
    await waits_for_runner(api, session)
    params = {"computer": new_name(), "runner": new_name()}
    async with api.http.ws_connect(PATH, params=params, protocols=protocols) as raw:
        peer = Peer(raw)
        said = [peer.inbox.add(frame.data) async for frame in raw]
    assert said[0] == {"type": "version", "version": VERSION}
    [offer] = [offer for message in said[1:] for offer in message["calls"] or []]
    assert f"Retinue {VERSION}: install that version" in offer["workspace"]
