import asyncio

from sessions_app.agent.pacing import STARTS_PER_PASS, Pacer


async def test_a_crowd_starts_a_few_in_each_pass_with_first_calls_ahead():
    pacer, started, counts = Pacer(), [], []

    async def start(n):
        await pacer.turn(first_call=n >= 30)
        started.append(n)

    tasks = [asyncio.create_task(start(n)) for n in range(40)]
    await asyncio.sleep(0)
    tasks[10].cancel()
    for _ in range(20):
        counts.append(len(started) - sum(counts))
        await asyncio.sleep(0)

    later = [n for n in range(STARTS_PER_PASS, 30) if n != 10]
    assert started == [*range(STARTS_PER_PASS), *range(30, 40), *later]
    assert max(counts) == STARTS_PER_PASS
