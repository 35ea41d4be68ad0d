"""One endpoint's adaptive rate limit, shared by all the agents of a process.

There is no limit until the provider refuses a call. The calls still in flight then show how many it takes
at once, and that becomes the limit. After a quiet period the limit grows by doubling steps. It grows with
time, not only as calls end, so streams that never end cannot hold the rest up.

An overloaded provider also refuses a share of calls however few are sent. So that this does not wear the
limit down to one, it falls below half of its height only while about half of all calls are refused.
"""

import asyncio
from collections import deque

from sessions_app.llm.types import Transient

LONGEST_HOLD = 20.0  # a caller is told to come back rather than held for longer
LONGEST_PAUSE = 300.0  # then one call finds out whether the provider takes calls again
FIRST_QUIET_PERIOD, LONGEST_QUIET_PERIOD = 0.5, 15.0
STEP_SECONDS = 0.25
SHORTEST_RETRY = 0.25
FIRST_BACK_OFF, LONGEST_BACK_OFF = 0.25, 4.0
SUCCESSES_PER_SLOT = 16
HEAVY_SHARE = 0.45
FEWEST_AVERAGED = 6  # the share is an average over about as many calls as are in flight


class Limiter:
    def __init__(self) -> None:
        self.limit: int | None = None
        self.active = 0
        self._loop = asyncio.get_running_loop()
        self._queues: tuple[deque[asyncio.Future[None]], ...] = (deque(), deque())  # urgent, others
        self._timer: asyncio.TimerHandle | None = None
        self._paused_until = self._long_wait_until = self._grow_at = self._successes_count_from = (
            self._drop_limit_at
        ) = 0.0
        self._last_counted_refusal = 0.0
        self._repeated_refusals = 0  # refusals of calls that were sent after the limit was last cut
        self._step = 1
        self._floor = self._last_lowered_to = 0
        self._back_off = FIRST_BACK_OFF
        self._refused_share = 0.0
        self._successes = 0  # since the last refusal
        self._last_refused: tuple[object, float] = (None, 0.0)  # which request, and when

    def try_acquire(self) -> bool:
        """Take a slot if one is free and nobody is queued."""
        if self.limit is not None:
            now = self._loop.time()
            if any(self._queues) or now < self._paused_until:
                return False
            if now >= self._drop_limit_at:
                self.limit, self._repeated_refusals = None, 0
            elif self.active >= self.limit:
                return False
        self.active += 1
        return True

    async def acquire(self, urgent: bool) -> None:
        """Queue for a slot. Raises Transient if the provider has asked for a long pause."""
        turn = self._loop.create_future()
        self._queues[0 if urgent else 1].append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled() and not turn.exception():
                self.release()
            raise

    def release(self, succeeded: bool = False) -> None:
        if succeeded:
            self._successes += 1
            self._back_off = FIRST_BACK_OFF
            self._update_refused_share(refused=False)
        self.active -= 1
        if self.limit is not None:
            if (
                succeeded
                and self._successes % SUCCESSES_PER_SLOT == 0
                and self._loop.time() >= self._successes_count_from
            ):
                self.limit += 1
            self._admit()

    def refused(self, request: object, sent_at: float, retry_after: float | None) -> None:
        """Take note of a rate limit, before the refused call's slot is released."""
        now, pause = self._loop.time(), retry_after or 0.0
        # Siblings may send the very same request, but only a retry waits before it does.
        again = request == self._last_refused[0] and sent_at - self._last_refused[1] >= SHORTEST_RETRY
        self._last_refused = request, now
        if again and (self._successes or pause > LONGEST_HOLD):
            return  # the trouble is this conversation's own
        if pause > LONGEST_HOLD:  # one refusal alone must not stop everyone for long
            confirmed, self._long_wait_until = now < self._long_wait_until, now + pause
            pause = min(pause, LONGEST_PAUSE) if confirmed else 0.0
        self._paused_until = max(self._paused_until, now + pause)
        self._update_refused_share(refused=True)
        if self.limit is None:
            self._floor = self.active // 2
        elif self._refused_share > HEAVY_SHARE:
            self._floor = min(self._floor, self.active // 2)
        elif self.active <= self._floor:  # sending fewer has not helped
            self._floor += 1
            self.limit = max(self.limit, self._floor)
            self._successes = 0
            self._drop_limit_at = max(self._drop_limit_at, self._paused_until)
            return
        if not again and (self.limit is None or sent_at > self._last_counted_refusal):
            gained = self.limit is not None and self.active - 1 > self._last_lowered_to
            self._repeated_refusals, self._last_counted_refusal = (
                max(1, min(self._repeated_refusals + (-2 if gained else 1), 6)),
                now,
            )
        if self.active == 1 and not again and not self._successes:  # even one at a time is too fast
            self._paused_until = max(self._paused_until, now + self._back_off)
            self._back_off = min(2 * self._back_off, LONGEST_BACK_OFF)
        self._lower_limit(self._paused_until - now)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    @property
    def _quiet_period(self) -> float:
        """How long there must be no refusal before the limit grows."""
        return min(FIRST_QUIET_PERIOD * 2 ** max(0, self._repeated_refusals - 1), LONGEST_QUIET_PERIOD)

    def _update_refused_share(self, refused: bool) -> None:
        self._refused_share += (refused - self._refused_share) / max(self.active, FEWEST_AVERAGED)

    def _lower_limit(self, pause: float) -> None:
        self.limit = self._last_lowered_to = max(
            1, self._floor, min(self.limit or self.active, self.active - 1)
        )
        # Trying for more may cost everyone another pause, so it is worth doing only so often.
        self._successes_count_from = self._paused_until + min(4 * pause, LONGEST_QUIET_PERIOD)
        self._grow_at = max(
            self._paused_until + self._quiet_period,
            self._successes_count_from if self._repeated_refusals > 1 else 0,
        )
        self._drop_limit_at = self._grow_at + 2 * self._quiet_period
        self._step, self._successes = 1, 0

    def _admit(self) -> None:
        """Raise the limit if that is due, give free slots to the queue, and set a timer for the rest."""
        self.close()
        if self.limit is None or not any(self._queues):
            return
        now = self._loop.time()
        pause = self._paused_until - now
        if now >= self._grow_at and pause <= 0 and self.active >= self.limit:
            self.limit += self._step
            self._step *= 2
            self._floor = max(self._floor, self.limit // 2)
            self._grow_at = now + STEP_SECONDS
            if self._step > 8:
                self._repeated_refusals = 0
        self._drop_limit_at = max(self._drop_limit_at, now + 2 * self._quiet_period)
        for queue in self._queues:
            while queue and (pause > LONGEST_HOLD or (pause <= 0 and self.active < self.limit)):
                if (turn := queue.popleft()).done():
                    continue
                if pause > 0:
                    turn.set_exception(Transient("The provider's rate limit is reached.", pause, True))
                else:
                    self.active += 1
                    turn.set_result(None)
        if any(self._queues):
            self._timer = self._loop.call_later(
                max(pause if pause > 0 else self._grow_at - now, 0.002), self._admit
            )
