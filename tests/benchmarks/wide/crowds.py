"""Many sessions and children at once."""

import asyncio
import statistics
import time

import psutil

from tests.benchmarks.workloads import cpu_seconds
from tests.support.product import Client, eventually, tree

IDLE_SECONDS = 10


async def in_turns(jobs, at_once=16):
    turns = asyncio.Semaphore(at_once)

    async def take_turn(job):
        async with turns:
            return await job

    return await asyncio.gather(*map(take_turn, jobs))


async def parked(system, model, scale):
    """Each parent is parked on a child that waits for an approval."""
    client = system.client
    [worker] = [p for p in tree(client.server.serve) if "worker" in p.cmdline()]

    async def idle():
        await asyncio.sleep(3)
        before = cpu_seconds(system)
        await asyncio.sleep(IDLE_SECONDS)
        busy = (cpu_seconds(system) - before) / IDLE_SECONDS
        return 100 * busy, psutil.Process(worker.pid).memory_full_info().pss / 2**20

    def start():
        return client.start("[[lead:1 asker]]", model="load", permission_level="ASK")

    await client.parked(await start())  # so that the worker has imported all that it will
    empty_cpu, empty_mb = await idle()
    sessions = await in_turns(start() for _ in range(10_000 * scale))
    await client.parked(sessions[-1])
    await eventually(lambda: client.items(sessions[-1], "approvals"), 120 * scale)
    cpu, mb = await idle()
    return {
        "parents": len(sessions),
        "empty_cpu_percent": empty_cpu,
        "cpu_percent": cpu,
        "empty_worker_mb": empty_mb,
        "worker_mb": mb,
    }


async def fairness(system, model, scale):
    """From another user's POST to the model, again and again while the children start and run."""
    server, children = system.client.server, 1000 * scale
    other = Client(server, await server.token("other"))
    await other.ask("Warm up.")
    session = await system.client.start(f"[[lead:{children} reader]]", model="load")
    waits, posts = [], []
    async with other.http:
        while (await system.client.get(session))["phase"] == "RUNNING":
            model.turns.clear()
            asked = time.monotonic()
            await other.start("Hello.")
            posts.append((time.monotonic() - asked) * 1000)
            await eventually(lambda: model.turns, 120)
            waits.append((model.turns[0].started - asked) * 1000)
            await asyncio.sleep(0.1)
    assert (await system.client.get(session))["phase"] == "COMPLETED"
    return {
        "children": children,
        "tries": len(waits),
        "median_ms": statistics.median(waits),
        "worst_ms": max(waits),
        "worst_post_ms": max(posts),
    }
