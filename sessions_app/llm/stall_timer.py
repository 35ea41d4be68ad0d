"""Ends a stream that has gone silent, at no cost for each chunk."""

import asyncio

from sessions_app.llm.reader import Reader

KEEP_ALIVE_FACTOR = 3  # a server that sends only keep-alives is given this many times as long
AFTER_THE_REPLY = 2.0  # seconds to wait for the usage, once the reply itself is whole


class StallTimer:
    """Expires the deadline once the reader has had nothing for too long.

    It counts its own ticks rather than the time, so a process that was frozen blames no provider.
    """

    __slots__ = (
        "_deadline",
        "_events",
        "_idle",
        "_loop",
        "_reader",
        "_received",
        "_silent",
        "_stall",
        "_timer",
    )

    def __init__(self, reader: Reader, deadline: asyncio.Timeout, stall_seconds: float) -> None:
        self._reader, self._deadline, self._stall = reader, deadline, stall_seconds
        self._received = self._events = 0
        self._silent = self._idle = 0.0
        self._loop = asyncio.get_running_loop()
        self._wait()

    def stop(self) -> None:
        self._timer.cancel()

    def _wait(self) -> None:
        seconds = min(1.0, self._stall / 4)
        self._timer = self._loop.call_later(seconds, self._check, seconds)

    def _check(self, seconds: float) -> None:
        reader = self._reader
        self._silent = self._silent + seconds if reader.received == self._received else 0.0
        self._idle = self._idle + seconds if reader.events == self._events else 0.0
        self._received, self._events = reader.received, reader.events
        patience = AFTER_THE_REPLY if reader.stop_reason else self._stall * KEEP_ALIVE_FACTOR
        if self._silent < self._stall and self._idle < patience:
            self._wait()
        elif not self._deadline.expired():
            self._deadline.reschedule(0)
