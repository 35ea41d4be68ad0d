"""Deltas between Redis and this process's sockets. A process that is behind sends fewer, longer ones."""

import asyncio
import time

from sessions_app.common.strings import Json
from sessions_app.store.frames import frame_text
from sessions_app.store.layer import session_group
from sessions_app.store.listener import listener

LONGEST_MERGED = 10_000  # characters
SENDS_BETWEEN_PAUSES = 500  # at each pause, newer deltas join those that still wait
# The least time for that many sends. Without it, thousands of streams would leave no time for requests.
SECONDS_BETWEEN_PAUSES = 0.016


class WaitingDeltas:
    """Deltas are merged once for a session, not once for each socket that follows it."""

    def __init__(self) -> None:
        self._by_group: dict[str, list[Json]] = {}  # in the order in which they began to wait
        self._task: asyncio.Task[None] | None = None

    def hear(self, group: str, message: Json, size: int) -> None:
        for delta in message.get("deltas", ()):
            waiting = self._by_group.setdefault(session_group(delta["session"]), [])
            if waiting and _continues(waiting[-1], delta):
                waiting[-1]["text"] += delta["text"]
            else:
                waiting.append(delta)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._deliver_all())

    def deliver(self, group: str) -> None:
        """Hand one session's deltas to its sockets now."""
        for delta in self._by_group.pop(group, ()):
            data = {"text": delta["text"], "offset": delta["offset"]}
            delta["frame"] = frame_text(delta["kind"], delta["session"], data)
            listener().deliver(group, delta, len(delta["frame"]))

    async def _deliver_all(self) -> None:
        sends, began = 0, time.monotonic()
        while self._by_group:
            self.deliver(group := next(iter(self._by_group)))
            if (sends := sends + listener().receivers_of(group)) >= SENDS_BETWEEN_PAUSES:
                await asyncio.sleep(began + SECONDS_BETWEEN_PAUSES - time.monotonic())
                sends, began = 0, time.monotonic()


def _continues(first: Json, second: Json) -> bool:
    return (
        (first["kind"], first["after"]) == (second["kind"], second["after"])
        and first["offset"] + len(first["text"]) == second["offset"]
        and len(first["text"]) < LONGEST_MERGED
    )


waiting_deltas = WaitingDeltas()
