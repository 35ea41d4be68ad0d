"""Waves of work with no fault, and what each process holds once a wave is over."""

import asyncio
import contextlib
import itertools
import os
from collections import Counter
from pathlib import Path

import psutil
import redis

from sessions_app.workspace.sandbox.localhost import FIRST_BATCH, MOST_KEPT

from . import leftovers
from .clients import Client
from .cluster import Cluster
from .family import Family
from .model import Model
from .work import Mix

MIX = Mix(children=10, think=0.02, failures=0.01, commands=0.005, processes=0.003, copies=0.003)
WAVES, WARM_UP = 10, 3  # bounded caches fill during the first waves
FAMILIES_AT_ONCE, CANCEL_EVERY = 20, 11
SETTLE_SECONDS = 3
# The growth that is taken for noise. Idle connections to the model come and go with the load.
SLACK = {"MiB": 8, "descriptors": 40, "threads": 4, "keys": 10, "processes": 4}


def descriptors_of(process):
    """Those that it has open, less its bounded stock of sandboxes' network namespaces and spare sockets."""
    kinds = Counter()
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            kinds[os.readlink(link).partition(":")[0]] += 1
    namespaces = min(kinds["net"], MOST_KEPT)
    unbound = kinds["socket"] - len(process.net_connections("all"))
    return kinds.total() - 2 * namespaces - min(unbound, namespaces * FIRST_BATCH)


MEASURES = {
    "MiB": lambda process: round(process.memory_info().rss / 2**20, 1),
    "descriptors": descriptors_of,
    "threads": psutil.Process.num_threads,
}


async def measure(folder, seed, executions):
    """A sample after each wave: the executions so far, and figures by owner and unit."""
    model, names, samples = Model(seed, MIX), itertools.count(), []
    async with contextlib.AsyncExitStack() as stack:
        cluster = Cluster(folder, await model.start())
        stack.push_async_callback(model.stop)
        await stack.enter_async_context(cluster.running(1, 2))
        done = 0
        for wave in range(1, WAVES + 1):
            async with Client(cluster, 0).connected() as client:
                while (wanted := executions * wave // WAVES - done) > 0:
                    families = iter([next(names) for _ in range(wanted // MIX.children + 1)])
                    lives = (_live(cluster, client, model, families) for _ in range(FAMILIES_AT_ONCE))
                    await asyncio.gather(*lives)
                    [(done,)] = await cluster.ask(
                        "SELECT count(*) FROM subagents_app_subagentexecution WHERE ended_at IS NOT NULL"
                    )
            assert not client.errors, client.errors
            model.longest.clear()
            await asyncio.sleep(SETTLE_SECONDS)
            processes, copies = await leftovers.find(cluster)
            assert not (processes or copies), f"left over: {processes + copies}"
            samples.append(_sample(cluster))
            print(f"{done:7,} executions:", *(f"{n:g}" for n in samples[-1].values()), flush=True)
        assert not cluster.tracebacks(), cluster.tracebacks()
    return samples


async def _live(cluster, client, model, numbers):
    for number in numbers:
        family = Family(str(number), model.plan(number))
        has_ended = await family.live(cluster, client, cancel=number % CANCEL_EVERY == 0)
        assert has_ended, f"session {family.session} did not end"
        for session in family.feeds:
            await client.unfollow(session)


def _sample(cluster):
    supervisor = psutil.Process(cluster.webs[0].process.pid)
    processes = {"supervisor": supervisor, "web": supervisor.children()[0]}
    processes |= {worker.name: psutil.Process(worker.process.pid) for worker in cluster.workers}
    sample = {}
    for name, process in processes.items():
        sample |= {(name, unit): measure(process) for unit, measure in MEASURES.items()}
    helpers = [helper for worker in cluster.workers for helper in processes[worker.name].children(True)]
    sample["helpers", "processes"] = len(helpers)
    for unit, measure in MEASURES.items():
        sample["largest helper", unit] = max(map(measure, helpers), default=0)
    with redis.Redis.from_url(cluster.variables["RETINUE_REDIS_URL"]) as client:
        sample["Redis", "keys"] = client.dbsize()
        sample["Redis", "MiB"] = round(client.info("memory")["used_memory"] / 2**20, 1)
    return sample


def growing(samples):
    """The figures whose last values all lie well above those at the end of the warm-up."""
    early, late = samples[WARM_UP - 2 : WARM_UP], samples[-2:]
    return [
        key
        for key in samples[0]
        if min(each[key] for each in late) > max(each[key] for each in early) + SLACK[key[1]]
    ]


def report(samples):
    """Print the figures, and return whether all is well."""
    leaking = growing(samples)
    for key in samples[0]:
        values = "".join(f"{each[key]:7g}" for each in samples)
        print(f"{' '.join(key):28}{values}  {'GROWS' if key in leaking else 'flat'}")
    return not leaking
