"""The WebSocket at /ws/. Redis makes it quick, and the database makes it complete."""

import asyncio
from dataclasses import dataclass, field
from typing import ClassVar

from channels.db import database_sync_to_async
from django import db

from sessions_app.actions.requests import find_session
from sessions_app.errors import Rejected
from sessions_app.inbound import parse_json
from sessions_app.models import Session
from sessions_app.store.database import explain_outage, is_outage
from sessions_app.store.frames import Frame, frame_text, frames_between
from sessions_app.store.layer import WORKERS, layer, session_group, user_group
from sessions_app.text import Json

from .base import UserSocket, reader
from .commands import ClientFrame, Subscribe, carry_out, checked

REPLAY_PAGE = 200
AUDIT_SECONDS = 0.5


@dataclass
class Subscription:
    seq: int  # of the last stored frame sent
    reply_ended: int = 0
    drafted: dict[str, int] = field(default_factory=dict)  # characters of the reply sent, by kind of delta
    asked_for_draft: bool = False
    stored: int = 0  # what the last audit found


class SessionSocket(UserSocket):
    _auditing: ClassVar[asyncio.Task[None] | None] = None

    def __init__(self) -> None:
        super().__init__()
        self.subscriptions: dict[int, Subscription] = {}

    async def welcome(self) -> None:
        await self.join(user_group(self.credential.user_id))
        if SessionSocket._auditing is None or SessionSocket._auditing.done():
            SessionSocket._auditing = asyncio.create_task(_audit())
        await self.accept()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        session_id = None
        try:
            frame = checked(ClientFrame, parse_json(text_data or bytes_data or ""))
            session_id = frame.sessionId
            await self._obey(frame)
        except Rejected as error:
            await self._refuse(session_id, error.status, str(error))
        except db.Error as error:
            if not is_outage(error):
                raise
            await self._refuse(session_id, 503, explain_outage(error))

    async def _refuse(self, session_id: int | None, status: int, detail: str) -> None:
        await self.send(frame_text("error", session_id, {"status": status, "detail": detail}))

    async def _obey(self, frame: ClientFrame) -> None:
        if frame.type == "ping":
            await self.send(frame_text("pong", frame.sessionId, {}))
        elif frame.type == "subscribe":
            await self._subscribe(frame.session_id, checked(Subscribe, frame.data or {}).afterSeq or 0)
        elif frame.type == "unsubscribe":
            if self.subscriptions.pop(frame.session_id, None):
                await self.leave(session_group(frame.session_id))
        else:
            await database_sync_to_async(carry_out, thread_sensitive=False)(self.credential.user_id, frame)

    async def _subscribe(self, session_id: int, after: int) -> None:
        session = await reader.run(find_session, self.credential.user_id, session_id)
        await self.join(session_group(session_id))
        subscription = self.subscriptions[session_id] = Subscription(min(after, session.seq))
        # Read again, as frames stored before the group was joined will not come through it.
        await self.catch_up(session_id, (await reader.run(_last_seqs, [session_id])).get(session_id, 0))
        await self.send(frame_text("subscribed", session_id, {"seq": subscription.seq}))
        await self._ask_for_draft(session_id, subscription)

    async def catch_up(self, session_id: int, last: int) -> None:
        subscription = self.subscriptions.get(session_id)
        while subscription and subscription.seq < last:
            upto = min(last, subscription.seq + REPLAY_PAGE)
            for frame in await reader.run(frames_between, session_id, subscription.seq, upto):
                await self._send_stored(subscription, frame)
            subscription.seq = upto

    async def _send_stored(self, subscription: Subscription, frame: Frame) -> None:
        subscription.seq = frame.seq
        if frame.ends_reply:
            subscription.reply_ended, subscription.drafted = frame.seq, {}
        await self.send(frame.text)

    async def _ask_for_draft(self, session_id: int, subscription: Subscription) -> None:
        subscription.asked_for_draft = True
        await layer().group_send(WORKERS, {"type": "watch", "session": session_id})

    async def stored(self, message: Json) -> None:
        for frame in map(Frame._make, message["frames"]):
            if subscription := self.subscriptions.get(frame.session_id):
                await self.catch_up(frame.session_id, frame.seq - 1)
                if frame.seq > subscription.seq:
                    await self._send_stored(subscription, frame)

    async def news(self, message: Json) -> None:
        for frame in map(Frame._make, message["frames"]):
            if frame.session_id not in self.subscriptions:
                await self.send(frame.text)

    async def live(self, message: Json) -> None:
        for text in message["texts"]:
            await self.send(text)

    async def delta(self, message: Json) -> None:
        subscription = self.subscriptions.get(message["session"])
        if not subscription or message["after"] < subscription.reply_ended:
            return
        await self.catch_up(message["session"], message["after"])
        if message["offset"] <= subscription.drafted.get(message["kind"], 0):
            subscription.drafted[message["kind"]] = message["offset"] + message["length"]
            subscription.asked_for_draft = False
            await self.send(message["text"])
        elif not subscription.asked_for_draft:
            await self._ask_for_draft(message["session"], subscription)


def _last_seqs(session_ids: list[int]) -> dict[int, int]:
    return dict(Session.objects.filter(pk__in=session_ids).values_list("id", "seq"))


async def _audit() -> None:
    """Find the frames that Redis dropped with none after them, in one query for all sockets."""
    catching_up: dict[SessionSocket, asyncio.Task[None]] = {}
    while sockets := [socket for socket in UserSocket.open if isinstance(socket, SessionSocket)]:
        watched = list({pk for socket in sockets for pk in socket.subscriptions})
        last = await reader.run(_last_seqs, watched) if watched else {}
        catching_up = {socket: task for socket, task in catching_up.items() if not task.done()}
        for socket in sockets:
            behind = {}
            for pk, subscription in socket.subscriptions.items():
                if subscription.seq < subscription.stored:
                    behind[pk] = subscription.stored
                subscription.stored, subscription.asked_for_draft = last.get(pk, 0), False
            if behind and socket not in catching_up:
                catching_up[socket] = asyncio.create_task(_catch_up(socket, behind))
        await asyncio.sleep(AUDIT_SECONDS)


async def _catch_up(socket: SessionSocket, behind: dict[int, int]) -> None:
    async with socket.turn:
        for session_id, last in behind.items():
            await socket.catch_up(session_id, last)
