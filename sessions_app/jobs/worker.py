"""An RQ worker that runs coroutine jobs side by side."""

import asyncio
import contextlib
import gc
import logging
import os
import secrets
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import uvloop
from django.conf import settings
from redis import RedisError
from rq import Queue, Worker
from rq.job import Job
from rq.serializers import JSONSerializer

from sessions_app.store.layer import redis
from sessions_app.store.outbox import JOB_FUNCTION, QUEUES, job_options, queue
from sessions_app.workspace.operations.surveying import warm_up
from sessions_app.workspace.tracking.witness.launching import can_watch, helper_process

from .host import Host, activate, current
from .rq_records import RqRecords, fetch_own_jobs
from .upkeep import Upkeep
from .webhook_sender import send_webhooks

logger = logging.getLogger(__name__)
# Small batches let a main session's job overtake a fan-out, and spread one over several workers.
BATCH_ALONE, BATCH_AMONG_OTHERS = 25, 8
# With this many runs short of CPU, subagents' jobs stay in the queue, where they cost no memory.
LONGEST_BACKLOG, BACKLOG_SECONDS = 600, 0.05
LAST_WRITES_SECONDS = 1
MOST_THREADS = 64


def new_worker(name: str | None = None) -> "AgentWorker":
    name = name or f"{socket.gethostname()[:60]}-{os.getpid()}-{secrets.token_hex(2)}"
    return AgentWorker([queue(each) for each in QUEUES], name, connection=redis())


class AgentWorker(Worker):
    def __init__(self, *args: Any, **options: Any) -> None:
        # RQ's preparation needs Redis, which may still be starting.
        options.update(prepare_for_work=False, serializer=JSONSerializer)
        super().__init__(*args, **options)
        self.hostname, self.pid = socket.gethostname(), os.getpid()
        self._running: dict[asyncio.Task[None], Job] = {}
        self._finished: list[Job] = []
        self._wake_key = f"{self.key}:wake"  # an empty entry here ends the wait for a job

    def work(self, *args: Any, **options: Any) -> bool:
        """Run jobs until SIGTERM or SIGINT."""
        warm_up()
        uvloop.run(self._serve_until_signalled())
        return True

    async def _serve_until_signalled(self) -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await self.serve(stop)

    async def serve(self, stop: asyncio.Event) -> None:
        # Runs make much short-lived data but few cycles, and a full collection stalls them all.
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        # Threads are made on demand. With asyncio's few, a slow measurement would hold up the others.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(MOST_THREADS, "blocking"))
        if can_watch():  # it takes a while to start, which the first command should not wait for
            helper_process.channel()
        host = Host(self.name, self._start_own_job)
        current.set(host)
        upkeep = Upkeep(host)
        await upkeep.beat()
        # If any of these fails the process ends, and its sessions go on elsewhere.
        async with asyncio.TaskGroup() as group:
            duties = (
                host.writer.run(),
                upkeep.keep_lease(),
                upkeep.listen(),
                self._keep_rq_records(),
                send_webhooks(),
            )
            tasks = [group.create_task(duty) for duty in duties]
            intake = [group.create_task(self._take_jobs(host, upkeep)), group.create_task(upkeep.sweep())]
            if not settings.TIED_WORKER:
                from .search_indexing import keep_indexing  # which would slow the start of `run`

                intake.append(group.create_task(keep_indexing()))
            await stop.wait()
            for task in intake:
                task.cancel()
            asyncio.get_running_loop().run_in_executor(None, self._end_wait_for_jobs)
            await self._drain(host)
            await host.services.commands.stop()
            # More than once, as on Python 3.11 redis-py can swallow a cancel while it sends.
            while running := [task for task in (*tasks, *intake) if task.cancel()]:
                await asyncio.wait(running, timeout=0.1)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(upkeep.end_lease(), LAST_WRITES_SECONDS)
        await host.services.close()
        host.publisher.close()

    def _end_wait_for_jobs(self) -> None:
        with contextlib.suppress(RedisError), redis().pipeline() as pipeline:
            pipeline.rpush(self._wake_key, "")
            pipeline.expire(self._wake_key, 5)
            pipeline.execute()

    async def _drain(self, host: Host) -> None:
        """Hand over all runs: first letting commands finish, and then by force."""
        for force, seconds in ((False, settings.DRAIN_SECONDS), (True, LAST_WRITES_SECONDS)):
            host.stop_runs(force)
            if self._running:
                await asyncio.wait(self._running, timeout=seconds)

    async def _take_jobs(self, host: Host, upkeep: Upkeep) -> None:
        loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "intake")
        jobs: list[Job] = []
        while True:
            batch = BATCH_ALONE if upkeep.live_workers <= 1 else BATCH_AMONG_OTHERS
            queues = self.queues[:1] if host.backlog > LONGEST_BACKLOG else self.queues
            if len(jobs) == batch and jobs[0].origin == QUEUES[0]:
                queues = queues[::-1]  # a flood of main sessions must not starve children
            try:
                jobs = await loop.run_in_executor(thread, self._dequeue, host, queues, batch)
            except RedisError:
                await asyncio.sleep(0.1)
                continue
            for job in jobs:
                self._start(job)
            await host.claims_made()

    def _start_own_job(self, session_id: int) -> None:
        """Start a job for a session that this worker has claimed already, with no trip through Redis."""
        job = queue(QUEUES[0]).create_job(JOB_FUNCTION, (session_id, session_id), **job_options(session_id))
        job.enqueued_at = job.created_at
        self._start(job)

    def _start(self, job: Job) -> None:
        task = asyncio.create_task(activate(*job.args))  # never `job.func`, which imports what Redis names
        self._running[task] = job
        task.add_done_callback(self._job_ended)

    def _dequeue(self, host: Host, queues: list[Queue], most: int) -> list[Job]:
        seconds = 1 if len(queues) == len(self.queues) else BACKLOG_SECONDS
        popped: Any = redis().blpop([self._wake_key, *(each.key for each in queues)], timeout=seconds)
        if not popped or not popped[1]:
            return []
        key, first = popped
        if host.stopping:
            redis().lpush(key, first)
            return []
        with redis().pipeline() as pipeline:
            pipeline.lrange(key, 0, most - 2)
            pipeline.ltrim(key, most - 1, -1)
            more, _ = pipeline.execute()
        return fetch_own_jobs([job_id.decode(errors="replace") for job_id in (first, *more)])

    def _job_ended(self, task: asyncio.Task[None]) -> None:
        job = self._running.pop(task)
        self._finished.append(job)
        if not task.cancelled() and task.exception():
            logger.error("%s could not be claimed", job.description, exc_info=task.exception())

    async def _keep_rq_records(self) -> None:
        records = RqRecords(self)
        known: set[asyncio.Task[None]] = set()
        while True:
            finished, self._finished = self._finished, []
            # Recording a job costs more than a round, so that waits until it has lasted a second.
            lasting, known = [job for task, job in self._running.items() if task in known], set(self._running)
            with contextlib.suppress(RedisError):  # what is left behind expires
                await asyncio.to_thread(records.record, lasting, finished, is_busy=bool(known))
            await asyncio.sleep(1)
