"""Replies as they stream. They are published only while someone watches, and never stored."""

import asyncio
import time
from collections.abc import Callable

from sessions_app.store.layer import DELTAS
from sessions_app.store.outbox import Outbox

TICK_SECONDS = 0.01
MERGE_SECONDS = 0.035  # at least this long between a reply's deltas


class DraftText:
    """One kind of a reply's text, and how much of it has been published."""

    __slots__ = ("offset", "pieces", "sent")

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.sent = self.offset = 0  # in pieces, and in characters


class Draft:
    __slots__ = ("after", "published_at", "reasoning", "text")

    def __init__(self, after: int) -> None:
        self.after = after  # the session's last stored frame when the reply began
        self.published_at = 0.0
        self.text, self.reasoning = DraftText(), DraftText()


class Drafts:
    def __init__(self, send: Callable[[Outbox], None]) -> None:
        self._send = send
        self._open: dict[int, Draft] = {}
        self._watched: dict[int, float] = {}  # with when that was last heard
        self._timer: asyncio.TimerHandle | None = None

    def begin(self, session_id: int, after: int) -> Draft:
        draft = self._open[session_id] = Draft(after)
        if session_id in self._watched:
            self._keep_ticking()
        return draft

    def end(self, session_id: int) -> None:
        if session_id in self._watched:
            self._publish([session_id])
        del self._open[session_id]

    def is_watched(self, session_id: int) -> bool:
        return session_id in self._watched

    def watch(self, session_id: int) -> None:
        """Publish the reply so far, and from now on all that follows."""
        self._watched[session_id] = time.monotonic()
        if draft := self._open.get(session_id):
            for track in (draft.text, draft.reasoning):
                track.sent = track.offset = 0
            self._publish([session_id])
            self._keep_ticking()

    def set_watched(self, session_ids: set[int], asked_at: float) -> None:
        """Take Redis's list of watched sessions, keeping any that were announced after it was asked for."""
        recent = {pk: heard for pk, heard in self._watched.items() if heard >= asked_at}
        self._watched = dict.fromkeys(session_ids, asked_at) | recent
        self._keep_ticking()

    def _keep_ticking(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        self._timer = None
        if live := self._watched.keys() & self._open.keys():
            rested = time.monotonic() - MERGE_SECONDS
            self._publish([pk for pk in live if self._open[pk].published_at <= rested])
            self._keep_ticking()

    def _publish(self, session_ids: list[int]) -> None:
        now, deltas = time.monotonic(), []
        for session_id in session_ids:
            draft = self._open[session_id]
            for kind, track in (("thinking_delta", draft.reasoning), ("content_delta", draft.text)):
                if track.sent < len(track.pieces):
                    text = "".join(track.pieces[track.sent :])
                    delta = {"type": "delta", "session": session_id, "kind": kind, "after": draft.after}
                    deltas.append(delta | {"offset": track.offset, "text": text})
                    track.sent, track.offset = len(track.pieces), track.offset + len(text)
                    draft.published_at = now
        if deltas:
            outbox = Outbox()
            outbox.messages.append((DELTAS, {"type": "deltas", "deltas": deltas}))
            self._send(outbox)
