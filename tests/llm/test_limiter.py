"""The shared rate limit: against a real server, and over long spells on a clock that skips ahead."""

import asyncio
import random
import selectors

import pytest
from aiohttp import web

from sessions_app.llm.limiter import Limiter
from sessions_app.llm.types import Transient
from tests.llm.support import asking


async def test_a_healthy_server_gets_every_call_at_once(llm, provider):
    answer, everyone = provider.handler, asyncio.Barrier(300)

    async def handler(request):
        await everyone.wait()
        return await answer(request)

    provider.handler = handler
    calls = [llm.complete(asking(provider.endpoint()), before_send=pytest.fail) for _ in range(300)]
    assert len(await asyncio.wait_for(asyncio.gather(*calls), 30)) == 300


async def test_200_agents_complete_against_a_server_that_takes_10(llm, provider):
    answer, busy, refusals, rechecks = provider.handler, asyncio.Semaphore(10), [], []

    async def handler(request):
        if busy.locked():
            refusals.append(request)
            return web.Response(status=429)
        async with busy:
            await asyncio.sleep(0.02)
        return await answer(request)

    async def recheck():
        rechecks.append(None)

    async def agent():
        conversation, rounds = asking(provider.endpoint()), 0
        while rounds < 3:
            try:
                await llm.complete(conversation, before_send=recheck)
                rounds += 1
            except Transient:
                await asyncio.sleep(0.5)

    provider.handler = handler
    await asyncio.wait_for(asyncio.gather(*(agent() for _ in range(200))), 60)
    assert len(provider.requests) - len(refusals) == 600 and len(refusals) < 280 and rechecks


async def test_a_failed_recheck_sends_nothing_and_frees_its_slot(llm, provider, reply_to):
    answer = provider.handler
    provider.answers({}, 429, {"retry-after-ms": "300"})
    with pytest.raises(Transient):
        await reply_to()

    async def over_budget():
        raise LookupError

    with pytest.raises(LookupError):
        await llm.complete(asking(provider.endpoint()), before_send=over_budget)
    provider.handler = answer
    assert (await reply_to()).text == "ok" and len(provider.requests) == 2
    assert llm._route(provider.endpoint()).limiter.active == 0


async def test_a_retry_is_known_though_its_conversation_is_built_again(provider, reply_to):
    answer = provider.handler
    provider.answers({}, 429, {"Retry-After": "600"})
    for _ in range(2):
        with pytest.raises(Transient, match="429"):
            await reply_to()
        await asyncio.sleep(0.3)
    provider.handler = answer
    assert (await reply_to()).text == "ok"


class SkippingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything is waiting, and nothing will wake it"
        self.now += timeout
        return []


def simulated(test):
    def loop_factory():
        loop = asyncio.SelectorEventLoop(selector := SkippingSelector())
        loop.time = lambda: selector.now
        return loop

    def run():
        with asyncio.Runner(loop_factory=loop_factory) as runner:
            runner.run(test(World()))

    return run


class World:
    """Agents that retry as the agent loop does, and a server whose refusals a test decides."""

    def __init__(self):
        self.refuses, self.retry_after = lambda name: False, None
        self.busy = self.refusals = 0
        self.accepted = {}  # the first time, by agent
        self.random = random.Random(1)
        self.limiter = None

    @property
    def now(self):
        return asyncio.get_running_loop().time()

    async def attempt(self, name, seconds=1.0, urgent=False):
        limiter = self.limiter = self.limiter or Limiter()
        if not limiter.try_acquire():
            await limiter.acquire(urgent)
        sent_at, refused = self.now, self.refuses(name)
        self.refusals += refused
        self.busy += not refused
        if not refused:
            self.accepted.setdefault(name, sent_at)
        await asyncio.sleep((0.05 if refused else seconds) * self.random.uniform(0.8, 1.2))
        self.busy -= not refused
        if refused:
            limiter.refused(name, sent_at, self.retry_after)
        limiter.release(not refused)
        return not refused

    async def agent(self, name, rounds=1, **options):
        for _ in range(rounds):
            back_off = 0.5
            while not await self.attempt(name, **options):
                await asyncio.sleep(max(self.retry_after or 0, back_off * self.random.uniform(1, 1.5)))
                back_off = min(2 * back_off, 30)

    def fan_out(self, count, first=0, **options):
        return asyncio.gather(*(self.agent(first + n, **options) for n in range(count)))


@simulated
async def test_a_narrow_server_is_kept_busy_without_a_storm_and_then_forgotten(world):
    world.refuses, world.retry_after = lambda name: world.busy >= 10, 1
    await world.fan_out(200, rounds=4)
    assert world.now < 80 * 1.25 and world.refusals < 190 + 30
    world.refuses = lambda name: False
    await asyncio.sleep(60)
    await world.fan_out(1000, first=200)
    assert len({world.accepted[name] for name in range(200, 1200)}) == 1


@simulated
async def test_a_limit_on_calls_a_second_is_ridden_without_a_storm(world):
    sent = []

    def refuses(name):
        if len(sent) >= 20 and world.now - sent[-20] < 1:
            return True
        sent.append(world.now)
        return False

    world.refuses = refuses
    await world.fan_out(200, rounds=4)
    assert world.now < 40 * 2 and world.refusals < 180 + 80


@simulated
async def test_an_outage_is_probed_gently_and_the_fan_out_recovers(world):
    world.refuses = lambda name: world.now < 60
    await world.fan_out(200, rounds=2)
    assert world.refusals < 200 + 30 and world.now < 85


@simulated
async def test_random_refusals_do_not_wear_the_limit_down(world):
    world.refuses = lambda name: world.random.random() < 0.2
    await world.fan_out(100, rounds=20)
    assert world.now < 20 * 3


@simulated
async def test_a_stray_refusal_is_soon_over(world):
    world.refuses = lambda name: name == "stray"
    await world.attempt("stray")
    await world.fan_out(1000, seconds=600)
    assert max(world.accepted.values()) < 4


@simulated
async def test_one_conversation_that_is_always_refused_does_not_slow_the_rest(world):
    world.refuses, world.retry_after = lambda name: name == "doomed", 2
    doomed = asyncio.create_task(world.agent("doomed"))
    await world.fan_out(50, rounds=30)
    doomed.cancel()
    assert world.now < 30 + 6


@simulated
async def test_retry_after_holds_everyone_and_main_sessions_go_first(world):
    world.refuses, world.retry_after = lambda name: name == "first", 5
    await world.attempt("first")
    await asyncio.gather(world.fan_out(20), world.agent("main", urgent=True))
    assert next(iter(world.accepted)) == "main" and world.accepted["main"] >= 5


@simulated
async def test_a_long_pause_is_shared_once_two_conversations_are_told_of_it(world):
    world.refuses, world.retry_after = lambda name: name != "fine", 120
    assert not await world.attempt("a") and await world.attempt("fine")
    assert not await world.attempt("b")
    await asyncio.sleep(30)
    with pytest.raises(Transient) as caught:
        await world.attempt("fine")
    assert caught.value.rate_limited and caught.value.retry_after == pytest.approx(90)


@simulated
async def test_cancelled_waiters_leave_no_slot_taken(world):
    world.refuses = lambda name: True
    await world.attempt("first")
    limiter = world.limiter
    waiters = [asyncio.create_task(limiter.acquire(False)) for _ in range(4)]
    await waiters[0]
    waiters[1].cancel()
    limiter.release()
    waiters[2].cancel()  # after it was given the slot
    await waiters[3]
    assert limiter.active == 1
