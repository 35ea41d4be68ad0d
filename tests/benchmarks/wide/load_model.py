"""The model for heavy loads, in a process of its own so that it cannot delay what is being timed."""

import asyncio
import contextlib
import json
import sys
import time
from itertools import count

import uvloop
from aiohttp import web

from tests.support.scripted_model import Call, Reply, ScriptedModel

TOKENS_PER_SECOND = 20


class Ticker:
    """Streams without end. Each token is the time at which it was sent.

    Streams take turns in ten groups, with one timer, as a timer for each token costs more than its write.
    """

    def __init__(self):
        self.transports = []

    async def answer(self, request):
        await request.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        self.transports.append(request.transport)
        await asyncio.Event().wait()

    async def run(self, groups=10):
        began = time.monotonic()
        for tick in count():
            await asyncio.sleep(began + tick / groups / TOKENS_PER_SECOND - time.monotonic())
            event = b'data: {"choices":[{"delta":{"content":"%.4f "}}]}\n\n' % time.monotonic()
            chunk = b"%x\r\n%b\r\n" % (len(event), event)
            for transport in self.transports[tick % groups :: groups]:
                if not transport.is_closing():
                    transport.write(chunk)


async def serve():
    model = ScriptedModel(keep_bodies=False)

    @model.role
    async def lead(turn):
        children, role = turn.arg.split()
        spawn = Call("spawn_subagent", {"agent_type": "worker", "task": f"[[{role}]] Go."})
        return Reply("Done.") if turn.step else Reply(calls=[spawn] * int(children))

    @model.role
    async def reader(turn):
        calls = [Call("read_file", {"path": "note0.txt"})] * (turn.step < 4)
        return Reply("word " * 20, calls, chunks=20, chunk_delay=0.01)

    @model.role
    async def asker(turn):
        return Reply(calls=[Call("shell", {"command": "true"})])

    app, ticker = web.Application(), Ticker()
    app.router.add_post("/chat/completions", ticker.answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=8192).start()
    urls = {"load": await model.start(), "ticker": f"http://127.0.0.1:{runner.addresses[0][1]}"}
    print(json.dumps(urls), flush=True)
    ticking = asyncio.create_task(ticker.run())
    await asyncio.to_thread(sys.stdin.read)
    ticking.cancel()


@contextlib.asynccontextmanager
async def load_models(server):
    """Sets up the models `load` and `ticker` on the server."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(sys.executable, "-m", __name__, stdin=pipe, stdout=pipe)
    try:
        urls = json.loads(await process.stdout.readline())
        create = "ModelConfig.objects.create(alias=name, name=name, provider='openai', base_url=url)"
        done = await server.command("shell", "-c", f"for name, url in {urls}.items(): {create}")
        assert done.returncode == 0, done.stderr
        yield
    finally:
        process.kill()
        await process.wait()


if __name__ == "__main__":
    uvloop.run(serve())
