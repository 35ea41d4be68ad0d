"""What is done to a cluster, and how long its work takes to go on."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import psutil

from tests.support.product import each, kill, tree

FROZEN_SECONDS = 13  # well past a lease
LONGEST_RESUME = 60
LOST_PERCENT, LOSSY_SECONDS = (5, 30), 6
# Held by the lost worker, or handed over and not yet claimed. Each of those steps raises the epoch.
# A worker that is back, and has renewed its lease before any other took over, goes on with its runs itself.
NOT_RESUMED = """
    SELECT 1 FROM sessions_app_session s JOIN unnest(%s::bigint[], %s::int[]) AS held (id, epoch) USING (id)
    WHERE s.epoch = held.epoch AND s.worker = %s
        AND NOT EXISTS (SELECT FROM sessions_app_worker w WHERE w.name = s.worker AND w.beat_at > %s)
       OR s.epoch = held.epoch + 1 AND s.worker = '' AND s.ready_at IS NOT NULL AND s.waiting_for = ''
"""


class Faults:
    def __init__(self, cluster, seed):
        self.cluster, self.random = cluster, random.Random(seed)
        self.done = Counter()
        self.resumes = defaultdict(list)  # by fault: seconds until the last of a worker's runs was taken over
        self.seconds_down = Counter()  # by member, while faults were still to begin
        self.deaths = []  # that no fault accounts for
        self.undisturbed = defaultdict(list)  # those of them during which no backend was restarted
        self._restarts_begun = self._restarts_ended = 0
        self._redis, self._postgres = asyncio.Lock(), asyncio.Lock()

    async def inflict(self, count, seconds):
        """Faults begin at an even pace, and overlap. Each kind comes once before any comes again."""
        kinds = [self.kill_worker, self.freeze_worker, self.stop_worker, self.kill_web, self.freeze_web]
        kinds += [
            self.stop_web,
            self.flush_redis,
            self.restart_redis,
            self.restart_database,
            self.kill_worker,
        ]
        if self.cluster.has_network:
            kinds += [self.partition_worker, self.partition_web, self.lossy_worker, self.lossy_web]
        self._ends_at = time.monotonic() + seconds
        async with asyncio.TaskGroup() as group:
            for number in range(count):
                if number % len(kinds) == 0:
                    deck = self.random.sample(kinds, len(kinds))
                await asyncio.sleep(seconds / count)
                group.create_task(self._inflict(deck.pop()))

    async def _inflict(self, fault):
        pool = {"worker": self.cluster.workers, "web": self.cluster.webs}.get(fault.__name__.split("_")[1])
        if pool:
            while len(free := [member for member in pool if not member.busy]) < 2:  # one is always spared
                await asyncio.sleep(0.1)
            member = self.random.choice(free)
            member.busy, began = True, time.monotonic()
            await self.revive(member)
            await fault(member)
            await self.revive(member)
            member.busy = False
            self.seconds_down[member.name] += max(0, min(time.monotonic(), self._ends_at) - began)
        else:
            await fault()
        self.done[fault.__name__] += 1

    async def revive(self, member):
        if member.process.poll() is not None:
            self.deaths.append(f"{member.name} ended by itself with {member.process.returncode}")
            await member.start()

    async def kill_worker(self, worker):
        worker.process.kill()  # that one process: its commands must end by themselves
        await asyncio.gather(self._time_resume("kill_worker", worker.lease), worker.start())

    async def freeze_worker(self, worker):
        await asyncio.gather(
            self._freeze(worker, FROZEN_SECONDS), self._time_resume("freeze_worker", worker.lease)
        )

    async def stop_worker(self, worker):
        held = await self._held(worker.lease)  # first, as it hands over at once
        await asyncio.gather(self._replace(worker), self._time_resume("stop_worker", worker.lease, held))

    async def partition_worker(self, worker):
        cut_off = worker.host.drop_packets(100, FROZEN_SECONDS)
        await asyncio.gather(cut_off, self._time_resume("partition_worker", worker.lease))

    async def partition_web(self, web):
        await web.host.drop_packets(100, self.random.choice([3, FROZEN_SECONDS]))

    async def lossy_worker(self, worker):
        await worker.host.drop_packets(self.random.choice(LOST_PERCENT), LOSSY_SECONDS)

    async def lossy_web(self, web):
        await web.host.drop_packets(self.random.choice(LOST_PERCENT), LOSSY_SECONDS)

    async def kill_web(self, web):
        kill(tree(web.process))
        await web.server.crash()
        await web.start()

    async def freeze_web(self, web):
        await self._freeze(web, self.random.choice([3, FROZEN_SECONDS]))

    async def stop_web(self, web):
        await self._replace(web)

    async def flush_redis(self):
        async with self._redis:
            number = int(self.cluster.variables["RETINUE_REDIS_URL"].rpartition("/")[2])
            await asyncio.to_thread(self.cluster.services.redis.flush, number)

    async def restart_redis(self):
        async with self._redis:
            await self._restart(self.cluster.services.redis)

    async def restart_database(self):
        async with self._postgres:
            await self._restart(self.cluster.services.postgres, self.random.choice(["fast", "immediate"]))

    async def _restart(self, service, *how):
        self._restarts_begun += 1
        await asyncio.to_thread(service.stop, *how)
        await asyncio.sleep(self.random.uniform(0, 1.5))
        await asyncio.to_thread(service.start)
        self._restarts_ended += 1

    async def _replace(self, member):
        if code := await member.stop():
            self.deaths.append(f"{member.name} ended with {code} on SIGTERM")
        await member.start()

    async def _freeze(self, member, seconds):
        frozen = tree(member.process)
        each(psutil.Process.suspend, frozen)
        await asyncio.sleep(seconds)
        each(psutil.Process.resume, frozen)

    async def _held(self, lease):
        return await self.cluster.ask("SELECT id, epoch FROM sessions_app_session WHERE worker = %s", lease)

    async def _time_resume(self, fault, lease, held=None):
        began, restarts = time.monotonic(), self._restarts_ended
        back_at = datetime.now(UTC) + timedelta(seconds=FROZEN_SECONDS)
        if held := held or await self._held(lease):
            ids, epochs = map(list, zip(*held, strict=True))
            while await self.cluster.ask(NOT_RESUMED, ids, epochs, lease, back_at):
                if time.monotonic() > began + LONGEST_RESUME:
                    break
                await asyncio.sleep(0.04)
            self.resumes[fault].append(time.monotonic() - began)
            if self._restarts_begun == restarts:
                self.undisturbed[fault].append(self.resumes[fault][-1])
