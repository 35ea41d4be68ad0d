"""Times what a user does through each of Retinue's interfaces."""

import asyncio
import contextlib
import json
import os
import statistics
import time

import aiohttp

from tests.support.product import COMMAND
from tests.support.terminal import Terminal

CLEAR_LINE = "\x15"  # /rewind leaves a message in the input


async def median_ms(action, times=5):
    spans = []
    for _ in range(times):
        began = time.monotonic()
        await action()
        spans.append((time.monotonic() - began) * 1000)
    return statistics.median(spans)


class Stopwatch:
    """Collects figures by name. What changes nothing is done three times, and the median is kept."""

    def __init__(self, client, browser):
        self.client, self.browser, self.figures = client, browser, {}

    @contextlib.contextmanager
    def timing(self, name):
        began = time.monotonic()
        yield
        self.figures[f"{name}_ms"] = (time.monotonic() - began) * 1000

    async def get(self, **paths):
        """Pages, the admin and REST, which all take the browser's cookie."""

        async def fetch(path):
            async with self.browser.get(path, allow_redirects=False) as response:
                assert response.status == 200, (path, response.status, await response.text())
                await response.read()

        for name, path in paths.items():
            self.figures[f"{name}_ms"] = await median_ms(lambda path=path: fetch(path), 3)

    async def post(self, name, path, method="POST", /, **body):
        with self.timing(name):
            return await self.client.call(method, path, body)

    async def command(self, name, *args):
        """From its start to its exit."""
        with self.timing(name):
            done = await self.client.server.command(*args)
        assert done.returncode == 0, done.stderr

    async def replay(self, session):
        with self.timing("socket_replay"):
            async with self.client.http.ws_connect("/ws/", max_msg_size=0) as socket:
                await socket.send_json({"type": "subscribe", "sessionId": session})
                while "subscribed" not in (await socket.receive_str())[:30]:
                    pass

    async def chat(self, session, **commands):
        """Start `retinue chat` on the session, and give it each slash command."""
        with self.timing("chat_resume"):
            terminal = Terminal(self.client.server, "chat", "--resume", str(session))
            await _read_until(terminal, f"Session {session},")
        for name, command in commands.items():
            with self.timing(name):
                # Commands run in order, so the error of /end follows this one's output.
                terminal.type(f"{CLEAR_LINE}{command}\r/end\r")
                await _read_until(terminal, "no command /end")
        terminal.type(f"{CLEAR_LINE}/quit\r")
        assert await terminal.exit_code() == 0

    async def editor(self, name, method, **params):
        """One request to a `retinue acp` that has started."""
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "limit": 1 << 26}
        agent = await asyncio.create_subprocess_exec(*COMMAND, "acp", env=self.client.server.env, **pipes)

        async def request(method, params):
            asked = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            agent.stdin.write(json.dumps(asked).encode() + b"\n")
            while "method" in (answer := json.loads(await agent.stdout.readline())):
                pass
            assert "result" in answer, answer

        with self.timing("editor_start"):
            await request("initialize", {"protocolVersion": 1, "clientCapabilities": {}})
        with self.timing(name):
            await request(method, params)
        await agent.communicate(b"")


async def _read_until(terminal, text):
    """Read past `Terminal`'s model of the screen, which is slower than what it would time."""
    received = b""
    async with asyncio.timeout(120):
        while text.encode() not in received:
            try:
                received = received[-100:] + os.read(terminal.fd, 1 << 16)
            except BlockingIOError:
                await asyncio.sleep(0.002)


@contextlib.asynccontextmanager
async def stopwatch(client):
    link = (await client.server.command("link", "bench")).stdout.split()[-1]
    async with aiohttp.ClientSession(client.server.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        await browser.get(link[link.index("/link/") :])
        yield Stopwatch(client, browser)
