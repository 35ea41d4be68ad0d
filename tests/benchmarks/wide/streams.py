"""Many WebSockets that all stream at once."""

import asyncio
import json
import re
import statistics
import time
from itertools import starmap

import psutil

from tests.support.product import Client, tree

from .crowds import in_turns
from .load_model import TOKENS_PER_SECOND

STREAM_SECONDS, SETTLE_SECONDS = 10, 3
SOCKETS_PER_USER = 10
NEW_USERS = """
from sessions_app.actions.accounts import issue_token
for n in range({}): print(issue_token(User.objects.create(username=f"watcher{{n}}")))
"""
HANDSHAKE = (
    "GET /ws/ HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
    "Authorization: Bearer {}\r\n\r\n"
)
TOKEN = re.compile(rb"\d+\.\d{4} ")


class Recorder(asyncio.Protocol):
    """Notes what arrives and when, to be parsed later, as a WebSocket library would take a whole core."""

    def __init__(self):
        self.times, self.chunks = [], []

    def data_received(self, data):
        self.times.append(time.monotonic())
        self.chunks.append(data)

    def delays(self, since, until):
        """The seconds that each token took, of those that the model sent in that time."""
        for arrived, chunk in zip(self.times, self.chunks, strict=True):
            yield from (arrived - sent for sent in map(float, TOKEN.findall(chunk)) if since <= sent < until)


async def subscribe(client, session):
    reader, writer = await asyncio.open_connection("127.0.0.1", client.server.port)
    writer.write(HANDSHAKE.format(client.token).encode())
    await reader.readuntil(b"\r\n\r\n")
    text = json.dumps({"type": "subscribe", "sessionId": session}).encode()
    writer.write(bytes([0x81, 0x80 | len(text), 0, 0, 0, 0]) + text)  # one text frame, masked with zeros
    await reader.readuntil(b'"subscribed"')
    writer.transport.set_protocol(recorder := Recorder())
    return writer, recorder


async def watchers(system, model, scale, per_session=1):
    """From the model's write to the socket, for every token of streams at 20 tokens a second."""
    server, sockets = system.client.server, 500 * scale
    made = await server.command("shell", "-c", NEW_USERS.format(sockets // SOCKETS_PER_USER))
    clients = [Client(server, token) for token in made.stdout.split() if token.startswith("rtn_")]
    owners = clients * (SOCKETS_PER_USER // per_session)
    ids = await in_turns(client.start(None, model="ticker") for client in owners)
    sessions = list(zip(owners, ids, strict=True))
    connections = await in_turns(starmap(subscribe, sessions * per_session))
    await in_turns(client.say(session, "Go.") for client, session in sessions)
    await asyncio.sleep(SETTLE_SECONDS)

    parts = {name: p for p in tree(server.serve) for name in ("web", "worker") if name in p.cmdline()}
    parts["client"] = psutil.Process()
    for process in parts.values():
        process.cpu_percent()
    since = time.monotonic()
    await asyncio.sleep(STREAM_SECONDS)
    figures = {f"{name}_cpu_percent": process.cpu_percent() for name, process in parts.items()}
    await asyncio.sleep(SETTLE_SECONDS)
    for writer, _ in connections:
        writer.close()
    for client in clients:
        await client.http.close()

    delays = [delay for _, seen in connections for delay in seen.delays(since, since + STREAM_SECONDS)]
    percentiles = statistics.quantiles(delays, n=100)
    return figures | {
        "sockets": sockets,
        "sessions": len(sessions),
        "tokens_arrived_percent": 100 * len(delays) / (sockets * STREAM_SECONDS * TOKENS_PER_SECOND),
        "median_ms": percentiles[49] * 1000,
        "p99_ms": percentiles[98] * 1000,
    }


async def shared_watchers(system, model, scale):
    return await watchers(system, model, scale, per_session=10)
