"""Holds commands back while memory or processes are short, and lets them start fairly between users."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from .headroom import Headroom, measure_headroom

KEPT_FREE = Headroom(memory=512 << 20, processes=128)  # for Retinue itself, and for commands to grow into
# A command that has only just started is taken to need this much, as its use does not show yet.
EXPECTED, YOUNG_SECONDS = Headroom(memory=64 << 20, processes=8), 2
MEASURE_SECONDS = 0.1


@dataclass(eq=False)
class Ticket:
    user_id: int
    admitted: asyncio.Event = field(default_factory=asyncio.Event)


class CommandQueue:
    """Each worker has one. They share no state, as each measures the whole machine."""

    def __init__(self, measure: Callable[[], Headroom] = measure_headroom) -> None:
        self._measure = measure
        self._headroom, self._measured_at = KEPT_FREE, -MEASURE_SECONDS
        self._waiting: dict[int, deque[Ticket]] = {}
        self._running: set[Ticket] = set()
        self._counts: Counter[int] = Counter()  # of the running, by user
        self._young: dict[Ticket, float] = {}  # with when each started, oldest first
        self._timer: asyncio.TimerHandle | None = None

    def join(self, user_id: int) -> Ticket:
        """Wait for the ticket's `admitted`, and `leave` afterwards, however the command ends."""
        ticket = Ticket(user_id)
        self._waiting.setdefault(user_id, deque()).append(ticket)
        self._admit()
        return ticket

    def stop_counting(self, ticket: Ticket) -> None:
        """The command goes on in the background, where its agent's next ones must not wait for its end."""
        if ticket in self._running:
            self._running.remove(ticket)
            self._counts[ticket.user_id] -= 1
            self._admit()

    def leave(self, ticket: Ticket) -> None:
        self._young.pop(ticket, None)
        self.stop_counting(ticket)
        if not ticket.admitted.is_set():
            self._waiting[ticket.user_id].remove(ticket)
            if not self._waiting[ticket.user_id]:
                del self._waiting[ticket.user_id]

    def _admit(self) -> None:
        while self._waiting:
            user_id = min(self._waiting, key=self._counts.__getitem__)
            # Everyone may run one command, so that nobody can be starved, or kept from freeing memory.
            if self._counts[user_id] and not self._has_room():
                self._timer = self._timer or asyncio.get_running_loop().call_later(
                    MEASURE_SECONDS, self._retry
                )
                return
            tickets = self._waiting.pop(user_id)
            ticket = tickets.popleft()
            if tickets:
                self._waiting[user_id] = tickets  # behind the others who run as many
            self._running.add(ticket)
            self._counts[user_id] += 1
            self._young[ticket] = time.monotonic()
            ticket.admitted.set()

    def _retry(self) -> None:
        self._timer = None
        self._admit()

    def _has_room(self) -> bool:
        now = time.monotonic()
        if now - self._measured_at >= MEASURE_SECONDS:
            self._headroom, self._measured_at = self._measure(), now
            self._young = {ticket: at for ticket, at in self._young.items() if now - at < YOUNG_SECONDS}
        starting = len(self._young) + 1
        return all(
            left - starting * expected >= kept
            for left, expected, kept in zip(self._headroom, EXPECTED, KEPT_FREE, strict=True)
        )


_queues: WeakKeyDictionary[asyncio.AbstractEventLoop, CommandQueue] = WeakKeyDictionary()


def command_queue() -> CommandQueue:
    loop = asyncio.get_running_loop()
    return _queues.get(loop) or _queues.setdefault(loop, CommandQueue())
