"""A real runner with a mock server that asks too much, and a real server with a mock runner."""

import asyncio
import contextlib
import itertools

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as MockServer

from sessions_app.runner.presence import new_name
from sessions_app.runner.protocol import PATH, SUBPROTOCOL
from tests.runner.support import Peer, local, waits_for_runner
from tests.support.scripts import is_error, last
from tests.workspace_flows.support import changed, shell


@pytest.fixture
async def ask(launch, tmp_path, workspace):
    """Sends a call to a runner that serves the folder with its own home folder in it."""
    peers, done, numbers = asyncio.Queue(), asyncio.Event(), itertools.count()

    async def accept(request):
        socket = web.WebSocketResponse(protocols=[SUBPROTOCOL])
        await socket.prepare(request)
        peers.put_nowait(Peer(socket))
        await done.wait()
        return socket

    app = web.Application()
    app.router.add_get(PATH, accept)
    async with MockServer(app) as mock:
        runner = launch(str(mock.make_url("/")), "token", workspace, computer="workspace/home")
        peer = await asyncio.wait_for(peers.get(), 15)

        async def send(operation, folder=".", **arguments):
            await peer.send(
                "call", id=next(numbers), workspace=folder, operation=operation, arguments=arguments
            )
            return (await peer.next("answer"))["reply"]

        yield send
        await runner.crash()
        done.set()


async def test_a_runner_keeps_to_its_folder_whatever_it_is_asked(ask, workspace, tmp_path):
    def command(text, **more):
        own = {"key": new_name(), "author": "a", "access": "READ_WRITE", "seen": {}}
        return own | {"tool": "shell", "arguments": {"command": text}} | more

    (workspace / "link").symlink_to(tmp_path)
    (workspace / ".git/hooks").mkdir(parents=True)
    data = "home/.local/share/retinue"
    for folder in (str(tmp_path), "..", "link", ".git/hooks", data, "a\0b"):
        assert "does not serve" in (await ask("call", folder, **command("touch planted")))["error"]
    for operation in ("discard", "__init__", "working_folder"):
        assert "no operation" in (await ask(operation))["error"]
    for more in ({"access": "FULL"}, {"access": ["FULL"]}, {"root": str(tmp_path)}, {"seen": None}):
        assert "error" in await ask("call", **command("touch planted", **more))
    for more in ({"copy": "../../../../.."}, {"key": "../planted"}, {"author": "../planted"}):
        assert (await ask("call", **command("touch planted", **more)))["result"]["failed"]

    claim = command(f"touch ../planted; cat {data}/computer; echo ran", unsandboxed=True)
    text = (await ask("call", **claim))["result"]["text"]
    assert "ran" in text and (workspace / data / "computer").read_text() not in text
    assert all("sandboxes" in path.parts for path in tmp_path.rglob("planted"))  # in its own /tmp


@contextlib.asynccontextmanager
async def mock_runner(client, computer=None):
    async with client.http.ws_connect(
        PATH, protocols=[SUBPROTOCOL], params={"computer": computer or new_name(), "runner": new_name()}
    ) as raw:
        yield Peer(raw)


async def take_next(peer, after=0):
    def fresh(message):
        return [offer for offer in message["calls"] if offer["id"] > after]

    [offer] = fresh(await peer.next("open", fresh))
    await peer.send("take", offer=offer, folder="/project")
    return offer, await peer.next("call")


async def test_the_server_checks_each_answer_and_who_gives_it(api, member, model):
    conventions = {"instructions": {}, "skills": [], "role_files": {}, "problems": []}
    survey = {"root": "/project", "platform": "Plan 9", "shell": "rc", "is_git": False, "has_sandbox": True}
    change = {"author": "", "path": "a\0b", "type": "CREATED", "diff": "", "uncertain": False}
    change |= {"lines_added": 1, "lines_deleted": 0}
    good = {"text": "fine\0", "failed": False, "changes": [change], "seen": {}}
    faults = [{"text": None}, {"text": "x" * 2_000_000}, {"seen": {"a": 1}}]
    faults += [{"changes": [change | fault]} for fault in ({"type": "ODD"}, {"lines_added": 2**40})]
    replies = [{"error": 1}, *({"result": good | fault} for fault in faults), [], {"result": good}]
    session = await local(member, model, *(shell(f"echo {number}") for number in range(len(replies))))

    async with mock_runner(member) as own, mock_runner(member) as second, mock_runner(api) as strangers:
        offer, call = await take_next(own)
        for other in (second, strangers):
            await other.send("take", offer=offer, folder="/elsewhere")
            await other.send("answer", id=call["id"], reply={"error": "Not theirs to answer."})
            await other.socket.send_str("the end")
            assert not [frame async for frame in other.socket if b'"operation"' in frame.data]
        await own.send("answer", id=call["id"], reply={"result": survey | {"conventions": conventions}})
        for reply in replies:
            _, call = await take_next(own, call["id"])
            await own.send("answer", id=call["id"], reply=reply)
        await member.answer(session)
    turn = last(model, "solo")
    assert [is_error(result) for result in turn.results("shell")] == [True] * (len(replies) - 1) + [False]
    assert "Plan 9" in turn.text and await changed(member, session) == ["a\ufffdb"]


async def test_only_a_token_opens_the_runners_socket(member, model, server):
    await waits_for_runner(member, await local(member, model))
    link = (await server.command("link", "bo")).stdout.split()[-1]
    async with aiohttp.ClientSession(server.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        await browser.get(link)
        async with browser.ws_connect("/ws/", origin=server.url):
            pass
        with pytest.raises(aiohttp.WSServerHandshakeError):
            await browser.ws_connect(
                PATH, origin=server.url, params={"computer": new_name(), "runner": new_name()}
            )
