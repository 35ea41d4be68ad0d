"""Sends a worker's outboxes in order, from a thread, so that no commit waits for Redis."""

import queue
import threading
import time

from sessions_app.common.essential import start_essential_thread
from sessions_app.store.layer import session_group
from sessions_app.store.outbox import Outbox, send_together

GATHER_SECONDS = 0.01  # after each trip to Redis, for what only watchers wait for
MERGE_SECONDS = 0.3
MOST_WAITING = 10_000  # past which Redis is plainly away, and sweeps will find the news
MOST_AT_ONCE = 100


class Publisher:
    def __init__(self) -> None:
        self._waiting: queue.SimpleQueue[Outbox] = queue.SimpleQueue()
        self._is_awaited = threading.Event()
        self._is_closed = False
        self._thread = start_essential_thread("publisher", self._run)

    def send(self, outbox: Outbox) -> None:
        if outbox and self._waiting.qsize() < MOST_WAITING:
            self._waiting.put(outbox)
            if not outbox.is_only_for_watchers:
                self._is_awaited.set()

    def close(self) -> None:
        self._is_closed = True
        self._waiting.put(Outbox())
        self._is_awaited.set()
        self._thread.join(1)

    def _run(self) -> None:
        """Send what has gathered, but `latest` frames only every MERGE_SECONDS."""
        latest: dict[int, dict[int, str]] = {}
        due = 0.0
        while not (self._is_closed and self._waiting.empty()):
            outboxes = self._take(max(0, due - time.monotonic()) if latest else None)
            for (session_id, subject), text in (item for each in outboxes for item in each.latest.items()):
                latest.setdefault(session_id, {})[subject] = text
            if latest and time.monotonic() >= due:
                outboxes.append(merged := Outbox())
                merged.messages = [
                    (session_group(session_id), {"type": "live", "texts": [*texts.values()]})
                    for session_id, texts in latest.items()
                ]
                latest, due = {}, time.monotonic() + MERGE_SECONDS
            send_together(outboxes)
            if len(outboxes) < MOST_AT_ONCE and not self._is_closed:
                self._is_awaited.wait(GATHER_SECONDS)

    def _take(self, timeout: float | None) -> list[Outbox]:
        try:
            first = self._waiting.get(timeout=timeout)
        except queue.Empty:
            return []
        self._is_awaited.clear()
        return [first, *(self._waiting.get() for _ in range(min(self._waiting.qsize(), MOST_AT_ONCE - 1)))]
