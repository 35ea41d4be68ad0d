"""Steady work, with faults all the while."""

import asyncio
import contextlib
import itertools
import statistics

from sessions_app.workspace.types.outcomes import LOST

from . import checks, leftovers
from .clients import Client
from .cluster import Cluster
from .family import Family
from .faults import Faults
from .model import Model
from .work import Mix

MIX = Mix(children=10, think=1.0, failures=0.1, commands=0.08, processes=0.03, copies=0.03)
CLIENTS, MOST_FAMILIES_AT_ONCE, LOCAL_EVERY = 4, 80, 7
LAST_FRAMES_SECONDS = 15
RESUMES = {  # with the most that the median may be, in seconds
    "kill_worker": ("a kill (seen by pid)", 10),
    "freeze_worker": ("a freeze (the lease runs out)", 10),
    "partition_worker": ("a partition (the lease runs out)", 10),
    "stop_worker": ("a clean stop", 1),
}
SESSIONS = """
    SELECT id, phase, seq, worker != '' OR ready_at IS NOT NULL OR running_children + unread_results
        + unread_messages > 0 FROM sessions_app_session
"""


class Storm:
    def __init__(self, folder, seed):
        self.folder, self.seed, self.model, self.families = folder, seed, Model(seed, MIX), []
        self.has_seen_a_copy = False

    async def run(self, executions, faults, seconds, workers, has_network=False):
        async with contextlib.AsyncExitStack() as stack:
            self.cluster = Cluster(self.folder, await self.model.start(), has_network)
            stack.push_async_callback(self.model.stop)
            await stack.enter_async_context(self.cluster.running(2, workers))
            await self.cluster.add_runner()
            self.clients = [
                await stack.enter_async_context(Client(self.cluster, n).connected()) for n in range(CLIENTS)
            ]
            self.faults = Faults(self.cluster, self.seed)
            async with asyncio.TaskGroup() as group:
                group.create_task(self.faults.inflict(faults, seconds))
                await self._start_families(group, executions, seconds)
            self.evidence = await self._gather(seconds)
        return self

    async def _start_families(self, group, executions, seconds):
        room, planned = asyncio.Semaphore(MOST_FAMILIES_AT_ONCE), 0
        for number, client in enumerate(itertools.cycle(self.clients)):
            if planned >= executions:
                return
            await room.acquire()
            family = Family(str(number), self.model.plan(number), is_local=number % LOCAL_EVERY == 2)
            self.families.append(family)
            group.create_task(family.live(self.cluster, client)).add_done_callback(lambda _: room.release())
            self.has_seen_a_copy = self.has_seen_a_copy or bool(leftovers.copies_on_disk(self.folder))
            planned += len(family.plan.children)
            await asyncio.sleep(seconds * len(family.plan.children) / executions)

    async def _gather(self, seconds):
        cluster, model, errors = self.cluster, self.model, self.faults.deaths
        for family in self.families:
            await family.gather(cluster, self.clients[0])
        for member in cluster.members:
            await self.faults.revive(member)
        left_over, copies = await leftovers.find(cluster)
        sessions = await cluster.ask(SESSIONS)
        await self._wait_for_frames({pk: seq for pk, _, seq, _ in sessions})
        codes = await asyncio.gather(*(member.stop() for member in cluster.members))
        left_over += await leftovers.after_stopping(cluster)
        errors += [f"exit code {code} on SIGTERM" for code in codes if code]
        errors += [error for client in self.clients for error in client.errors] + cluster.tracebacks()
        callers = {worker.name: model.callers[worker.name] for worker in cluster.workers}
        return checks.Evidence(
            self.families,
            model.longest,
            sessions,
            model.refusals,
            model.rewritten,
            left_over,
            copies,
            callers,
            {name: seconds - self.faults.seconds_down[name] for name in callers},
            errors,
        )

    async def _wait_for_frames(self, last_seqs):
        """A frame can follow a session's end, such as a `file_change` of a command that was stopped."""
        with contextlib.suppress(TimeoutError):  # the check names what is missing
            async with asyncio.timeout(LAST_FRAMES_SECONDS):
                for family in self.families:
                    await family.wait_for_frames(last_seqs)

    def report(self):
        """Print the figures, and return whether all is well."""
        evidence, model, done = self.evidence, self.model, self.faults.done
        reports = [told for _, told in checks.command_reports(evidence)]
        processes = ["".join(told) for *_, told in checks.tasks(evidence, "process")]
        executions = sum(len(family.executions) for family in self.families)
        feeds = [feed for family in self.families for feed in family.feeds.values()]
        print(
            f"{executions:,} executions under {len(self.families):,} parents, "
            f"{sum(family.is_local for family in self.families)} of them through a runner",
            f"{done.total()} faults: {_listed(done)}",
            f"{model.callers.total():,} model calls: {_listed(model.callers)}",
            f"{model.failures.total():,} of them failed: {_listed(model.failures)}",
            f"{len(reports):,} commands, {sum('cut short' in told for told in reports)} cut short",
            f"{len(processes):,} background processes, {sum(LOST in told for told in processes)} lost",
            f"{sum(len(family.plan.isolated) for family in self.families):,} private copies",
            f"{sum(len(family.workflows) for family in self.families):,} workflows",
            f"{sum(len(feed.frames) for feed in feeds):,} stored frames of {len(feeds):,} sessions, "
            f"over {sum(client.connections for client in self.clients)} connections\n",
            sep="\n",
        )
        broken = checks.broken(evidence)
        for check in checks.CHECKS:
            cases = broken.get(check.__name__, [])
            print(f"{len(cases):5} {check.__name__.replace('_', ' ')}", *cases[:10], sep="\n        ")
        print("\nSeconds until the last of a worker's runs has gone on elsewhere:")
        in_time = True
        for fault, (name, target) in RESUMES.items():
            if times := self.faults.resumes[fault]:
                met = statistics.median(times) < target
                in_time &= met
                print(f"  {name}: {_spread(times)}; {'meets' if met else 'MISSES'} the target of {target}")
            if times := self.faults.undisturbed[fault]:
                print(f"      with PostgreSQL and Redis up throughout: {_spread(times)}")
        return in_time and not broken


def _spread(times):
    return f"median {statistics.median(times):.2f}, worst {max(times):.2f}, of {len(times)}"


def _listed(counts):
    return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in sorted(counts.items()))
