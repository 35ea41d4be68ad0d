"""Lets a run wait a moment for its runner, as most answers come sooner than it could park and resume."""

import asyncio
from contextlib import suppress

from sessions_app.actions.runner import answer_to
from sessions_app.common.strings import Json
from sessions_app.store.database import Database

WAIT_SECONDS = 0.1


class QuickAnswers:
    """Nothing depends on this wait: an answer that it misses wakes the session, or keeps it from parking."""

    def __init__(self, reader: Database) -> None:
        self._reader = reader
        self._waiting: dict[int, asyncio.Event] = {}

    async def wait_for(self, session_id: int, key: str) -> Json | None:
        answered = self._waiting[session_id] = asyncio.Event()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(answered.wait(), WAIT_SECONDS)
        finally:
            self._waiting.pop(session_id, None)
        return await self._reader.run(answer_to, key)

    def hear_of(self, session_id: int) -> None:
        if answered := self._waiting.get(session_id):
            answered.set()
