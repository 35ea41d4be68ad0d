"""Clients as a careful user would write them: they try again, at any web process."""

import asyncio
import contextlib
import itertools
from dataclasses import dataclass, field

import aiohttp

PATIENCE = 120


@dataclass
class Feed:
    """What a client has had of one session."""

    frames: list = field(default_factory=list)
    disorder: list = field(default_factory=list)
    live: bool = False

    def take(self, frame):
        due = len(self.frames) + 1
        if frame["type"] == "subscribed":
            self.live = True
        elif frame.get("seq") == due:
            self.frames.append(frame)
        elif frame.get("seq") and self.live:  # until then, news for all sockets mixes with the replay
            self.disorder.append(f"session {frame['sessionId']}: frame {frame['seq']} when {due} was due")

    def of(self, kind):
        return [frame["data"] for frame in self.frames if frame["type"] == kind]

    @property
    def phase(self):
        """That of the latest status, or None if a message of the user's has come since."""
        for frame in reversed(self.frames):
            if frame["type"] == "session_status" or frame["data"].get("role") == "USER":
                return frame["data"].get("phase")
        return None


class Client:
    def __init__(self, cluster, first_web):
        urls = [web.server.url for web in cluster.webs]
        self._urls = itertools.islice(itertools.cycle(urls), first_web, None)
        self.http = aiohttp.ClientSession(headers={"Authorization": f"Bearer {cluster.token}"})
        self.errors, self.connections = [], 0
        self._feeds, self._socket = {}, None

    @contextlib.asynccontextmanager
    async def connected(self):
        listening = asyncio.create_task(self._listen())
        try:
            yield self
        finally:
            listening.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await listening
            await self.http.close()

    async def call(self, method, path, **body):
        async with asyncio.timeout(PATIENCE):
            while True:
                with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                    url = f"{next(self._urls)}/api/v1{path}"
                    async with (
                        asyncio.timeout(5),
                        self.http.request(method, url, json=body or None) as answer,
                    ):
                        if answer.ok:
                            return await answer.json(content_type=None)
                        if answer.status != 503:
                            self.errors.append(f"{method} {path}: {answer.status} {await answer.text()}")
                await asyncio.sleep(0.2)

    async def items(self, session, what):
        return (await self.call("GET", f"/sessions/{session}/{what}?limit=1000"))["items"]

    async def follow(self, session):
        feed = self._feeds[session] = Feed()
        await self._send("subscribe", session, afterSeq=0)
        return feed

    async def unfollow(self, session):
        del self._feeds[session]
        await self._send("unsubscribe", session)

    async def _send(self, kind, session, **data):
        if self._socket:
            with contextlib.suppress(aiohttp.ClientError, ConnectionError):  # the next socket subscribes anew
                await self._socket.send_json({"type": kind, "sessionId": session, "data": data})

    async def _listen(self):
        while True:
            with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                async with asyncio.timeout(5):
                    socket = await self.http.ws_connect(f"{next(self._urls)}/ws/", heartbeat=4)
                async with socket:
                    await self._read(socket)
            self._socket = None
            await asyncio.sleep(0.2)

    async def _read(self, socket):
        self._socket, self.connections = socket, self.connections + 1
        for session, feed in list(self._feeds.items()):
            feed.live = False
            await self._send("subscribe", session, afterSeq=len(feed.frames))
        async for message in socket:
            if message.type != aiohttp.WSMsgType.TEXT:
                return
            frame = message.json()
            if frame["type"] == "error":
                self.errors.append(message.data)
            elif feed := self._feeds.get(frame["sessionId"]):
                feed.take(frame)
