import asyncio
import contextlib
from functools import partial

from sessions_app.runner.protocol import Inbox, frames
from tests.support.product import eventually
from tests.workspace_flows.support import shell, solo

local = partial(solo, execution_mode="LOCAL")
UNTIL_GO = shell("echo began >> log.txt; until [ -e go ]; do echo >> ticks; sleep 0.05; done; echo ended")


async def waits_for_runner(client, session):
    await client.until(session, lambda state: state["waiting_for"] == "runner")


async def stops_ticking(workspace):
    async def is_still():
        size = (workspace / "ticks").stat().st_size
        await asyncio.sleep(0.3)
        return (workspace / "ticks").stat().st_size == size

    await eventually(is_still, 5)


class Cable:
    """A TCP relay to a test's own server, which can be cut, or go silent."""

    def __init__(self, port):
        self.port, self.is_up, self.writers, self.silenced = port, True, [], []

    async def __aenter__(self):
        self.listener = await asyncio.start_server(self.relay, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self.listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self.cut()
        self.listener.close()

    def cut(self):
        self.is_up = False
        for writer in self.writers:
            writer.transport.abort()

    def go_silent(self):
        self.silenced = list(self.writers)

    async def relay(self, reader, writer):
        if not self.is_up:
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writers += [writer, far_writer]
        await asyncio.gather(self.pour(reader, far_writer), self.pour(far_reader, writer))

    async def pour(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                if writer not in self.silenced:
                    writer.write(data)
        if writer not in self.silenced:
            writer.close()


class Peer:
    """One end of the protocol, played by a test."""

    def __init__(self, socket):
        self.socket, self.inbox = socket, Inbox()

    async def send(self, kind, **fields):
        for frame in frames({"type": kind, **fields}):
            await self.socket.send_bytes(frame)

    async def next(self, kind, wanted=lambda message: True):
        async with asyncio.timeout(10):
            while True:
                message = self.inbox.add(await self.socket.receive_bytes())
                if message and message["type"] == kind and wanted(message):
                    return message
