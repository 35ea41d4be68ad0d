"""Back-pressure, which daphne lacks: it buffers whatever it is given to send."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from django.conf import settings

MOST_UNSENT_BYTES = 1 << 20


def unsent(transport: Any) -> int:
    # Twisted tells a producer only when all is sent, and a slow reader must be told from a stopped one.
    return len(transport.dataBuffer) - transport.offset + transport._tempDataLen


async def drained(transport: Any, on_progress: Callable[[], None] = lambda: None) -> bool:
    """Wait until the client has room for more. False if it has stopped reading."""
    owed, progress_at = unsent(transport), time.monotonic()
    while owed > MOST_UNSENT_BYTES and transport.connected:
        waited = time.monotonic() - progress_at
        if waited > settings.SLOW_CLIENT_SECONDS:
            return False
        await asyncio.sleep(min(0.002 + waited / 4, 0.25))
        before, owed = owed, unsent(transport)
        if owed < before:
            progress_at = time.monotonic()
            on_progress()
    return True
