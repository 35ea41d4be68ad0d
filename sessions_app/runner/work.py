"""The calls that a runner has taken. They outlast any one connection."""

import asyncio
import os
from collections.abc import Awaitable
from contextlib import nullcontext, suppress

import aiohttp

from sessions_app.common.strings import Json
from sessions_app.common.time_shares import TimeShares, spend_from
from sessions_app.workspace.operations.surveying import warm_up
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.types.outcomes import CommandOrder

from .commands import RunnerCommands, Send
from .presence import Presence
from .protocol import Inbox, Offer, OperationRequest, checked, frames
from .reporting import say
from .served_folder import ServedFolder


class Work:
    def __init__(self, served: ServedFolder, presence: Presence) -> None:
        self.served, self.presence = served, presence
        self._calls: dict[int, asyncio.Task[Json]] = {}  # each stays until the server no longer lists it
        self._unfinished: set[asyncio.Task] = set()
        self._passed_over: set[str] = set()
        self._warming: asyncio.Task | None = None
        self._commands = RunnerCommands(presence)

    async def serve(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        """Take and answer calls until the connection ends."""
        self._warming = self._warming or self._start(asyncio.to_thread(_warm_up))
        spend_from(TimeShares()[None])  # so that its steps take turns
        turn = asyncio.Lock()

        async def send(message: Json) -> None:
            async with turn:
                with suppress(aiohttp.ClientError, OSError):  # it is asked for again on the next connection
                    for frame in frames(message):
                        await socket.send_bytes(frame)

        async with self._commands.connected(send):
            await self._listen(socket, send)

    async def _listen(self, socket: aiohttp.ClientWebSocketResponse, send: Send) -> None:
        inbox = Inbox()
        asked: dict[int, Offer] = {}
        async for frame in socket:
            if frame.type != aiohttp.WSMsgType.BINARY or not (message := inbox.add(frame.data)):
                continue
            if message.get("type") == "call":
                self._start(self._answer(checked(message, OperationRequest), send))
            elif message.get("type") == "open":
                offers = checked(message.get("calls"), list[Offer])
                self._commands.obey(checked(message.get("commands", []), list[CommandOrder]))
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
        await asyncio.gather(*self._unfinished, self._commands.stop(), return_exceptions=True)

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
            self._calls[call["id"]] = self._start(self._perform(call))
        reply = self._calls[call["id"]]

        async def answer() -> None:
            answered = {"type": "answer", "id": call["id"], "reply": await asyncio.shield(reply)}
            await self._commands.flush_output(send)
            await send(answered)

        return answer()

    async def _perform(self, call: OperationRequest) -> Json:
        key = call["arguments"].get("key")
        with (
            self._commands.attend(key)
            if call["operation"] == "call" and isinstance(key, str)
            else nullcontext()
        ):
            return await self.served.perform(call)

    def _start(self, work: Awaitable) -> asyncio.Task:
        task = asyncio.ensure_future(work)
        self._unfinished.add(task)
        task.add_done_callback(self._unfinished.discard)
        return task


def _warm_up() -> None:
    warm_up()
    if not bubblewrap.is_available():
        say("This computer has no sandbox: a command that is approved on the server runs unconfined.")
