"""The calls that a runner has taken. They outlast any one connection."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp

from sessions_app.common.strings import Json
from sessions_app.workspace.operations.surveying import warm_up
from sessions_app.workspace.sandbox import bubblewrap

from .presence import Presence
from .protocol import Inbox, Offer, OperationRequest, checked, frames
from .reporting import say
from .served_folder import ServedFolder

Send = Callable[[Json], Awaitable[None]]


class Work:
    def __init__(self, served: ServedFolder, presence: Presence) -> None:
        self.served, self.presence = served, presence
        self._calls: dict[int, asyncio.Task[Json]] = {}  # each stays until the server no longer lists it
        self._unfinished: set[asyncio.Task] = set()
        self._passed_over: set[str] = set()
        self._warming: asyncio.Task | None = None

    async def serve(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        """Until the connection ends."""
        self._warming = self._warming or self._start(asyncio.to_thread(_warm_up))
        inbox, turn = Inbox(), asyncio.Lock()
        asked: dict[int, Offer] = {}

        async def send(message: Json) -> None:
            async with turn:
                with suppress(aiohttp.ClientError, OSError):  # it is asked for again on the next connection
                    for frame in frames(message):
                        await socket.send_bytes(frame)

        async for frame in socket:
            if frame.type != aiohttp.WSMsgType.BINARY or not (message := inbox.add(frame.data)):
                continue
            if message.get("type") == "call":
                self._start(self._answer(checked(message, OperationRequest), send))
            elif message.get("type") == "open":
                offers = checked(message.get("calls"), list[Offer])
                self._drop_withdrawn({offer["id"] for offer in offers})
                asked = {offer["id"]: asked[offer["id"]] for offer in offers if offer["id"] in asked}
                for offer in offers:
                    if offer["holder"] == self.presence.name and offer["id"] in asked:
                        continue
                    if asked.get(offer["id"]) != offer and (folder := self._folder_for(offer)):
                        asked[offer["id"]] = offer
                        self._start(send({"type": "take", "offer": offer, "folder": folder}))

    async def stop(self) -> None:
        """Kill every command."""
        for task in self._unfinished:
            task.cancel()
        await asyncio.gather(*self._unfinished, return_exceptions=True)

    def _folder_for(self, offer: Offer) -> str | None:
        if self.presence.is_another(offer["holder"]):
            return None
        folder = self.served.folder_for(offer["workspace"])
        # A folder that is not here may be on another computer, unless the session has worked here.
        if folder and (offer["computer"] or os.path.isdir(folder)):
            return folder
        if offer["workspace"] not in self._passed_over:
            self._passed_over.add(offer["workspace"])
            say(f"Not serving {offer['workspace']}, which is no folder under {self.served.top}.")
        return None

    def _drop_withdrawn(self, standing: set[int]) -> None:
        for call_id in self._calls.keys() - standing:
            self._calls.pop(call_id).cancel()

    def _answer(self, call: OperationRequest, send: Send) -> Awaitable[None]:
        if call["id"] not in self._calls:
            self._calls[call["id"]] = self._start(self.served.perform(call))
        reply = self._calls[call["id"]]

        async def answer() -> None:
            await send({"type": "answer", "id": call["id"], "reply": await asyncio.shield(reply)})

        return answer()

    def _start(self, work: Awaitable) -> asyncio.Task:
        task = asyncio.ensure_future(work)
        self._unfinished.add(task)
        task.add_done_callback(self._unfinished.discard)
        return task


def _warm_up() -> None:
    warm_up()
    if not bubblewrap.is_available():
        say("This computer has no sandbox: a command that is approved on the server runs unconfined.")
