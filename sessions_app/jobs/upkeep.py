"""What a worker does beside its runs: keeps its lease, listens for news, and finds lost work."""

import asyncio
import contextlib
import logging
import time
from datetime import timedelta

from django.conf import settings
from django.utils import timezone
from redis import RedisError

from sessions_app.actions import leases
from sessions_app.actions.worker_losses import end_lease
from sessions_app.common.strings import Json
from sessions_app.store.database import Database
from sessions_app.store.layer import WORKERS, watched_sessions
from sessions_app.store.listener import listener
from sessions_app.store.outbox import QUEUES, Outbox, queue
from sessions_app.store.tx import transact

from .host import Host
from .rq_records import forget_worker

logger = logging.getLogger(__name__)
BEAT_SECONDS = 1
BEAT_SECONDS_WITHOUT_REDIS = 0.25  # a beat is then the only way to hear of a cancel
SWEEP_SECONDS = 0.5
# After an outage of its own, a worker gives the others this long to beat before it judges them.
GRACE_SECONDS = 3


class Upkeep:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.live_workers = 1
        self._has_redis = True
        self._lease, self._sweeper = Database("heartbeat"), Database("sweep")
        self._last_beat = self._steady_since = time.monotonic()

    async def beat(self) -> None:
        """Renew the lease, stop the runs whose claim is gone, and start any claim that has no run.

        The last two are for when the news of a cancel, or of a commit, was lost.
        """
        running = {pk: run.session.epoch for pk, (run, _) in self.host.runs.items()}
        held = await self._lease.run(leases.beat, self.host.name)
        for session_id, epoch in running.items() - held.items():
            self.host.stop_run(session_id, epoch)
        self.host.resume_unattended_claims(held)
        now = time.monotonic()
        if now - self._last_beat > GRACE_SECONDS:
            self._steady_since = now
        self._last_beat = now

    async def keep_lease(self) -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS if self._has_redis else BEAT_SECONDS_WITHOUT_REDIS)
            await self.beat()

    async def listen(self) -> None:
        await listener().join(WORKERS, self._hear)
        try:
            await asyncio.Future()
        finally:
            await listener().leave(WORKERS, self._hear)

    def _hear(self, group: str, message: Json, size: int) -> None:
        if message["type"] == "stop":
            self.host.stop_run(message["session"], message["epoch"])
        elif message["type"] == "watch":
            self.host.services.drafts.watch(message["session"])
        elif message["type"] == "answered":
            self.host.services.quick_answers.hear_of(message["session"])

    async def sweep(self) -> None:
        """Keep looking for lost workers, and for sessions that are due and have no job."""
        loop = asyncio.get_running_loop()
        while True:
            asked_at = time.monotonic()
            due, watched = await self._sweeper.run(self._find_lost_work)
            self._has_redis = watched is not None
            if watched is not None:
                self.host.services.drafts.set_watched(watched, asked_at)
            overdue, now = Outbox(), timezone.now()
            for session_id, root_id, ready_at in due:
                outbox = overdue if ready_at <= now else Outbox()
                outbox.jobs[session_id] = root_id
                if outbox is not overdue:
                    loop.call_later(
                        (ready_at - now).total_seconds() + 0.002, self.host.publisher.send, outbox
                    )
            self.host.publisher.send(overdue)
            await asyncio.sleep(SWEEP_SECONDS)

    async def end_lease(self) -> None:
        await self._lease.run(_end_lease, self.host.name, False)
        self._lease.close()
        self._sweeper.close()

    def _find_lost_work(self) -> tuple[list, set[int] | None]:
        """End lost workers' leases. Returns the due sessions, and the watched ones if Redis answers."""
        now = time.monotonic()
        steady = now - self._last_beat < GRACE_SECONDS < now - self._steady_since
        lost, self.live_workers = leases.lost_workers(judge_silence=steady and not settings.TIED_WORKER)
        for name in lost - {self.host.name}:
            logger.warning("Worker %s is gone, so its sessions go on elsewhere.", name)
            _end_lease(name, True)
        try:
            # While jobs are queued, an overdue session's job may simply be among them.
            queued, watched = any(queue(name).count for name in QUEUES), watched_sessions()
        except RedisError:
            return [], None
        return leases.due_sessions(timedelta(seconds=SWEEP_SECONDS), overdue_too=not queued), watched


def _end_lease(name: str, crashed: bool) -> None:
    with transact() as tx:
        end_lease(tx, name, crashed)
    with contextlib.suppress(RedisError):
        forget_worker(name)
