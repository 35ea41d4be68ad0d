"""A user who has spent their time waits, but only for the sake of one who has not."""

import asyncio

import pytest

from sessions_app.common import time_shares
from sessions_app.common.time_shares import MOST_OWED, SHARE, TimeShares


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only when a share sleeps, or when a test moves it."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        async def sleep(self, seconds):
            self.now += seconds

        Lock = asyncio.Lock

    monkeypatch.setattr(time_shares, "time", fake := Clock())
    monkeypatch.setattr(time_shares, "asyncio", fake)
    return fake


async def work(clock, share, seconds):
    """Take one step, and return how long it had to wait."""
    began = clock.now
    await share.wait_for_time()
    waited = clock.now - began
    clock.now += seconds
    share.charge(seconds)
    return waited


@pytest.mark.parametrize("users", [["busy"], ["busy", "also busy"]])
async def test_busy_users_never_wait_when_no_lighter_one_is_at_work(clock, users):
    shares = TimeShares()
    waits = [await work(clock, shares[user], 0.02) for _ in range(200) for user in users]
    assert not any(waits[200 * len(users) // 2 :])


async def test_beside_a_light_user_a_busy_one_gets_their_share_and_then_all_again(clock):
    shares = TimeShares()
    for _ in range(500):
        assert await work(clock, shares["light"], 0.001) == 0
        await work(clock, shares["busy"], 0.02)
    assert 500 * 0.02 / clock.now == pytest.approx(SHARE, rel=0.4)
    waits = [await work(clock, shares["busy"], 0.02) for _ in range(100)]
    assert waits[0] > 0 and not any(waits[50:])


async def test_one_long_step_costs_one_short_wait(clock):
    shares = TimeShares()
    await work(clock, shares["busy"], 60)
    await work(clock, shares["light"], 0.001)
    assert await work(clock, shares["busy"], 0) == pytest.approx(MOST_OWED / SHARE)


async def test_no_user_waits_for_a_stranger(clock):
    shares = TimeShares()
    for _ in range(50):
        await work(clock, shares[None], 0.0001)
        assert await work(clock, shares["busy"], 0.02) == 0
