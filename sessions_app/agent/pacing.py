"""Keeps the event loop responsive while subagents want more CPU than there is."""

import asyncio
from collections import deque

STARTS_PER_PASS = 2


class Pacer:
    """Lets only a few model calls start in each pass of the loop, so a pass holds only a few rounds' work.

    An idle loop passes in microseconds, so this delays nobody until the worker is saturated.
    """

    def __init__(self) -> None:
        self._left = STARTS_PER_PASS
        self._first_calls: deque[asyncio.Future[None]] = deque()
        self._later_calls: deque[asyncio.Future[None]] = deque()

    @property
    def backlog(self) -> int:
        return len(self._first_calls) + len(self._later_calls)

    async def turn(self, first_call: bool) -> None:
        loop = asyncio.get_running_loop()
        if self._left == STARTS_PER_PASS:
            loop.call_soon(self._next_pass)
        if self._left:
            self._left -= 1
        else:
            turn = loop.create_future()
            (self._first_calls if first_call else self._later_calls).append(turn)
            await turn

    def _next_pass(self) -> None:
        self._left = STARTS_PER_PASS
        while self._left and (waiting := self._first_calls or self._later_calls):
            if not (turn := waiting.popleft()).cancelled():
                turn.set_result(None)
                self._left -= 1
        if self._left < STARTS_PER_PASS:
            asyncio.get_running_loop().call_soon(self._next_pass)
