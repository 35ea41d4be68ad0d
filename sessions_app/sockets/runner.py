"""The server's end of a LOCAL runner's connection. runner/protocol.py describes what is said."""

import asyncio
import contextlib
from functools import lru_cache, partial
from typing import Any
from urllib.parse import parse_qsl

from sessions_app.actions import command_hosts, runner
from sessions_app.actions.requests import MAX_PATH_CHARACTERS
from sessions_app.common.errors import NotFound
from sessions_app.common.strings import Json, storable_json, to_json
from sessions_app.models.commands import Command
from sessions_app.runner.presence import NAME
from sessions_app.runner.protocol import (
    SUBPROTOCOL,
    Id,
    Inbox,
    Malformed,
    Take,
    annotations_of,
    checked,
    frames,
)
from sessions_app.store.database import Database
from sessions_app.store.layer import runner_group
from sessions_app.store.outbox import Outbox
from sessions_app.workspace.operations.table import operations
from sessions_app.workspace.types.outcomes import CommandReport, LiveOutput

from .base import UserSocket
from .other_versions import refusal

POLL_SECONDS = 2
POLICY_VIOLATION = 4400
LONGEST_ERROR, LARGEST_SURVEY = 10_000, 16 << 20
database = Database("runner socket")


class RunnerSocket(UserSocket):
    _offering: asyncio.Task[None] | None = None

    async def __call__(self, *args: Any) -> None:
        try:
            await super().__call__(*args)
        finally:
            if self._offering:
                self._offering.cancel()
                await database.run(runner.note_absence, self.credential.user_id, self.name)

    async def welcome(self) -> None:
        query = dict(parse_qsl(self.scope["query_string"].decode("latin-1")))
        self.computer, self.name = query.get("computer", ""), query.get("runner", "")
        if not (self.credential.token_id and NAME.fullmatch(self.computer) and NAME.fullmatch(self.name)):
            await self.close()
            return
        if SUBPROTOCOL not in self.scope["subprotocols"]:
            await self.accept()
            for message in refusal():
                await self._send(message)
            await self.close(POLICY_VIOLATION)
            return
        self.calls = runner.RunnerEnd(self.credential.user_id, self.computer, self.name)
        self.commands = Command.objects.filter(
            machine=self.computer, session__user_id=self.credential.user_id
        )
        self.owner_of = lru_cache(1024)(partial(command_hosts.owner_of, self.commands))
        self.inbox, self.changed = Inbox(), asyncio.Event()
        await self.join(runner_group(self.credential.user_id))
        await self.accept(SUBPROTOCOL)
        self._offering = asyncio.create_task(self._keep_offering())

    async def calls_changed(self, message: Json) -> None:
        self.changed.set()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        try:
            if not (message := self.inbox.add(bytes_data or b"")):
                return
            with contextlib.suppress(NotFound):  # its session was deleted just now
                if message.get("type") == "take":
                    await self._hand_over(checked(message, Take))
                elif message.get("type") == "output":
                    await database.run(self._publish, storable_json(checked(message, LiveOutput)))
                elif message.get("type") == "report":
                    report = storable_json(checked(message, CommandReport))
                    await database.run(command_hosts.save_runners_report, self.commands, report)
                else:
                    reply = partial(_validated_answer, reply=message.get("reply"))
                    await database.run(self.calls.answer, checked(message.get("id"), Id), reply)
        except Malformed:
            await self.close(POLICY_VIOLATION)

    async def _keep_offering(self) -> None:
        """Send the open calls, even if unchanged: a holder may have died, or a folder have been made."""
        offers: Json = {}
        while not self.closed:
            self.changed.clear()
            async with self.sending():  # so that no list is older than a call sent before it
                before, offers = offers, await database.run(self._offers)
                if any(offers.values()) or before != offers:
                    await self._send({"type": "open", **offers})
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.changed.wait(), POLL_SECONDS)

    def _offers(self) -> Json:
        commands = command_hosts.orders_for(self.commands) if self.calls.has_commands() else []
        return {"calls": self.calls.offers(), "commands": commands}

    def _publish(self, output: LiveOutput) -> None:
        if owner := self.owner_of(output["key"]):
            outbox = Outbox()
            outbox.messages.append(command_hosts.output_message(owner, output))
            outbox.send()

    async def _hand_over(self, take: Take) -> None:
        offer, folder = storable_json(take["offer"]), storable_json(take["folder"])
        if not folder.startswith("/") or len(folder) > MAX_PATH_CHARACTERS:
            raise Malformed
        if call := await database.run(self.calls.take, offer, folder):
            await self._send({"type": "call", **call})

    async def _send(self, message: Json) -> None:
        for frame in frames(message):
            await self.send(bytes_data=frame)


def _validated_answer(operation: str, reply: Any) -> Json:
    try:
        if "error" in checked(reply, Json):
            return storable_json({"error": checked(reply["error"], str)[:LONGEST_ERROR]})
        result = checked(reply.get("result"), annotations_of(operations()[operation])["return"])
        if operation == "survey" and len(to_json(result)) > LARGEST_SURVEY:
            raise Malformed("it is too large")
    except Malformed as error:
        return {"error": f"The runner's answer cannot be used, as {error}. Is it the server's version?"}
    return storable_json({"result": result})
