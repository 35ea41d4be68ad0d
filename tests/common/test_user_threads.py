"""One user's blocking steps cannot take the threads or the interpreter from another's."""

import asyncio
import threading

import pytest

from sessions_app.common import user_threads
from sessions_app.common.time_shares import TimeShares, spend_from
from sessions_app.common.user_threads import finish_on_user_thread, on_user_thread


@pytest.fixture
def step_of():
    shares = TimeShares()

    async def step(user, function):
        spend_from(shares[user])
        return await on_user_thread(function)

    return step


async def test_steps_that_hang_hold_up_neither_their_user_nor_another(step_of):
    released = threading.Event()
    stuck = asyncio.gather(*(step_of(1, released.wait) for _ in range(20)))
    try:
        ready = asyncio.gather(*(step_of(user, lambda: "ready") for user in (1, 2)))
        assert await asyncio.wait_for(ready, 30) == ["ready", "ready"]
    finally:
        released.set()
        await stuck


async def test_one_users_steps_take_turns_and_anothers_do_not_wait_for_them(step_of, monkeypatch):
    for name in ("TURN_SECONDS", "TURN_SECONDS_BESIDE_OTHERS"):
        monkeypatch.setattr(user_threads, name, 60)
    released, begun = threading.Event(), threading.Semaphore(0)
    steps = asyncio.gather(*(step_of(1, lambda: begun.release() or released.wait()) for _ in range(5)))
    try:
        assert await asyncio.create_task(step_of(2, lambda: begun.acquire(timeout=30)))
        assert not await asyncio.create_task(step_of(2, lambda: begun.acquire(timeout=0.1)))
    finally:
        released.set()
    assert await steps == [True] * 5


async def test_a_step_that_must_finish_does_so_before_a_cancel_takes_effect():
    released, done = threading.Event(), []
    step = asyncio.create_task(finish_on_user_thread(lambda: done.append(released.wait())))
    await asyncio.sleep(0)
    step.cancel()
    asyncio.get_running_loop().call_later(0.05, released.set)
    with pytest.raises(asyncio.CancelledError):
        await step
    assert done == [True]


async def test_a_step_that_may_be_skipped_never_begins_after_a_cancel():
    spend_from(share := TimeShares()[1])
    done = []
    async with share.turn:
        step = asyncio.create_task(finish_on_user_thread(lambda: done.append(1), may_skip=True))
        await asyncio.sleep(0)
        step.cancel()
        await asyncio.wait([step], timeout=30)
        assert step.cancelled()
    assert await on_user_thread(lambda: done) == []
