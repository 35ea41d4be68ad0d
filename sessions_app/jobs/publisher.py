"""Sends a worker's outboxes in order, from a thread, so that no commit waits for Redis."""

import contextlib
import queue
import time

from sessions_app.common.essential import start_essential_thread
from sessions_app.store.layer import session_group
from sessions_app.store.outbox import Outbox

MERGE_SECONDS = 0.3
MOST_WAITING = 10_000  # past which Redis is plainly away, and sweeps will find the news


class Publisher:
    def __init__(self) -> None:
        self._waiting: queue.SimpleQueue[Outbox | None] = queue.SimpleQueue()
        self._thread = start_essential_thread("publisher", self._run)

    def send(self, outbox: Outbox) -> None:
        if outbox and self._waiting.qsize() < MOST_WAITING:
            self._waiting.put(outbox)

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(1)

    def _run(self) -> None:
        """Send each outbox as it comes, but `latest` frames only every MERGE_SECONDS."""
        latest: dict[int, dict[int, str]] = {}
        due = 0.0
        while True:
            outbox: Outbox | None = Outbox()
            with contextlib.suppress(queue.Empty):
                outbox = self._waiting.get(timeout=max(0, due - time.monotonic()) if latest else None)
            if outbox is None:
                return
            for (session_id, subject), text in outbox.latest.items():
                latest.setdefault(session_id, {})[subject] = text
            if latest and time.monotonic() >= due:
                for session_id, texts in latest.items():
                    outbox.messages.append(
                        (session_group(session_id), {"type": "live", "texts": [*texts.values()]})
                    )
                latest, due = {}, time.monotonic() + MERGE_SECONDS
            outbox.send()
