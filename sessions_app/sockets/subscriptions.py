"""What one socket follows. Redis makes it quick, and the database makes it complete."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field
from typing import ClassVar

from django.conf import settings
from redis import RedisError

from sessions_app.common.errors import NotFound, TooMany
from sessions_app.common.essential import start_essential_task
from sessions_app.common.strings import Json
from sessions_app.store.frames import Frame, frame_text, last_seqs, replay_steps
from sessions_app.store.layer import DELTAS, WORKERS, layer, session_group, user_group
from sessions_app.store.listener import listener

from .base import UserSocket, reader
from .command_output import SentOutput
from .waiting_deltas import waiting_deltas

AUDIT_SECONDS = 0.5
ASK_SECONDS = 0.03


@dataclass(slots=True)
class Subscription:
    seq: int  # of the last stored frame sent
    reply_ended: int = 0
    drafted: dict[str, int] = field(default_factory=dict)  # characters of the reply sent, by kind of delta
    may_ask_at: float = 0.0  # for the reply so far
    stored: int = 0  # what the last audit found
    output: SentOutput = field(default_factory=SentOutput)

    def is_next(self, delta: Json) -> bool:
        """Whether the delta is of the reply under way, and starts it again or follows what was sent."""
        is_current = self.reply_ended <= delta["after"] <= self.seq
        return is_current and delta["offset"] in (0, self.drafted.get(delta["kind"]))

    def note_sent(self, delta: Json) -> None:
        self.drafted[delta["kind"]] = delta["offset"] + len(delta["text"])


class DraftRequests:
    """Asks workers for replies so far. Each answer goes to every subscriber, so requests are merged."""

    def __init__(self) -> None:
        self._wanted: set[int] = set()
        self._task: asyncio.Task[None] | None = None

    def add(self, session_id: int) -> None:
        self._wanted.add(session_id)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._ask())

    async def _ask(self) -> None:
        while self._wanted:
            wanted, self._wanted = self._wanted, set()
            with contextlib.suppress(RedisError):  # all are asked for again when Redis is back
                for session_id in wanted:
                    await layer().group_send(WORKERS, {"type": "watch", "session": session_id})
            await asyncio.sleep(ASK_SECONDS)


draft_requests = DraftRequests()


class Subscriber(UserSocket):
    """Sends a client the frames of the sessions that it follows. Every method that sends needs `turn`."""

    recoverable = frozenset({"stored", "delta", "command.output"})
    _auditing: ClassVar[asyncio.Task[None] | None] = None

    def __init__(self) -> None:
        super().__init__()
        self.subscriptions: dict[int, Subscription] = {}
        self.catching_up: asyncio.Task[None] | None = None

    async def welcome(self) -> None:
        await self.join(user_group(self.credential.user_id))
        if Subscriber._auditing is None or Subscriber._auditing.done():
            Subscriber._auditing = start_essential_task("audit of subscriptions", _audit())
        await self.accept()

    async def subscribe(self, session_id: int, after: int) -> None:
        most = settings.SUBSCRIPTIONS_PER_SOCKET
        if len(self.subscriptions) >= most and session_id not in self.subscriptions:
            raise TooMany(f"A socket may have {most:,} subscriptions. Unsubscribe from one first.")
        if not (found := await reader.run(last_seqs, [session_id], self.credential.user_id)):
            raise NotFound("No such session.")
        await listener().join(DELTAS, waiting_deltas.hear)
        await self.join(session_group(session_id))
        subscription = self.subscriptions[session_id] = Subscription(min(after, found[session_id]))
        # Read again, as frames stored before the group was joined will not come through it.
        await self._catch_up(session_id, (await reader.run(last_seqs, [session_id])).get(session_id, 0))
        await self.send(frame_text("subscribed", session_id, {"seq": subscription.seq}))
        draft_requests.add(session_id)

    async def unsubscribe(self, session_id: int) -> None:
        if self.subscriptions.pop(session_id, None):
            await self.leave(session_group(session_id))

    async def _catch_up(self, session_id: int, last: int) -> None:
        subscription = self.subscriptions.get(session_id)
        while subscription and subscription.seq < last:
            for upto in await reader.run(replay_steps, session_id, subscription.seq, last):
                if self.closed:
                    return
                async with self.stored_frames(session_id, subscription.seq, upto) as frames:
                    for frame in frames:
                        await self._send_stored(subscription, frame)
                subscription.seq = upto

    async def _send_stored(self, subscription: Subscription, frame: Frame) -> None:
        subscription.seq = frame.seq
        if frame.ends_reply:
            subscription.reply_ended, subscription.drafted = frame.seq, {}
        await self.send(frame.text)

    async def stored(self, message: Json) -> None:
        for frame in map(Frame._make, message["frames"]):
            if subscription := self.subscriptions.get(frame.session_id):
                if frame.seq > subscription.seq + 1:
                    await self._catch_up(frame.session_id, frame.seq - 1)
                if frame.seq > subscription.seq:
                    await self._send_stored(subscription, frame)

    async def news(self, message: Json) -> None:
        for frame in map(Frame._make, message["frames"]):
            if frame.session_id not in self.subscriptions:
                await self.send(frame.text)

    async def live(self, message: Json) -> None:
        for text in message["texts"]:
            await self.send(text)

    async def command_output(self, message: Json) -> None:
        subscription = self.subscriptions.get(message["session"])
        if subscription and (frame := subscription.output.frame_for(message)):
            await self.send(frame)

    async def delta(self, message: Json) -> None:
        subscription = self.subscriptions.get(message["session"])
        if not subscription:
            return
        if message["after"] > subscription.seq:
            await self._catch_up(message["session"], message["after"])
        if subscription.is_next(message):
            subscription.note_sent(message)
            await self.send(message["frame"])
        elif message["after"] >= subscription.reply_ended and time.monotonic() > subscription.may_ask_at:
            subscription.may_ask_at = time.monotonic() + AUDIT_SECONDS
            draft_requests.add(message["session"])

    def hear(self, group: str, message: Json, size: int) -> None:
        if message["type"] == "delta":
            subscription = self.subscriptions.get(message["session"])
            if subscription and subscription.is_next(message) and self.send_at_once(message["frame"]):
                subscription.note_sent(message)
                return
        else:
            waiting_deltas.deliver(group)  # they were published first
        super().hear(group, message, size)

    async def rejoined(self, message: Json) -> None:
        for session_id in self.subscriptions:
            draft_requests.add(session_id)

    async def catch_up_all(self, behind: dict[int, int | None]) -> None:
        """Catch up with each session's last frame, or drop the session if it has been deleted."""
        async with self.sending():
            for session_id, last in behind.items():
                await (self.unsubscribe(session_id) if last is None else self._catch_up(session_id, last))


async def _audit() -> None:
    """Find the frames that were lost with none after them, in one query for all sockets."""
    while sockets := [socket for socket in UserSocket.open if isinstance(socket, Subscriber)]:
        watched = {pk for socket in sockets for pk in socket.subscriptions}
        last = await reader.run(last_seqs, watched) if watched else {}
        for socket in sockets:
            behind: dict[int, int | None] = {}
            for pk, subscription in socket.subscriptions.items():
                if pk in last:
                    # What this audit finds may still be on its way, so only the next one acts on it.
                    if subscription.seq < subscription.stored:
                        behind[pk] = subscription.stored
                    subscription.stored = last[pk]
                elif pk in watched:
                    behind[pk] = None
            if behind and (socket.catching_up is None or socket.catching_up.done()):
                socket.catching_up = asyncio.create_task(socket.catch_up_all(behind))
        await asyncio.sleep(AUDIT_SECONDS)
