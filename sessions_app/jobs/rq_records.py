"""Keeps RQ's own records true for a worker with many jobs: in one pipeline a second, off the hot path."""

import logging
import time
from typing import Any

from rq import Worker, worker_registration
from rq.executions import WORKER_EXECUTIONS_KEY_TEMPLATE, Execution
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.utils import now

from sessions_app.store.layer import redis
from sessions_app.store.outbox import JOB_FUNCTION, QUEUES, queue

logger = logging.getLogger(__name__)
RECORD_TTL = 180
RENEW_SECONDS = 60


class RqRecords:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self._executions: dict[str, Execution] = {}
        self._renewed_at = 0.0

    def record(self, running: list[Job], finished: list[Job], *, is_busy: bool) -> None:
        """Write the worker's state and its running jobs, and delete those that have finished."""
        worker = self.worker
        emptied = not redis().hexists(worker.key, "birth")
        renew = emptied or time.monotonic() > self._renewed_at + RENEW_SECONDS
        with redis().pipeline(transaction=False) as pipeline:
            if emptied:
                worker.birth_date = worker.last_heartbeat = worker.birth_date or now()
                pipeline.hset(worker.key, mapping=worker.serialize())
                worker_registration.register(worker, pipeline)
                pipeline.sadd(queue(QUEUES[0]).redis_queues_keys, *(queue(name).key for name in QUEUES))
                self._executions.clear()
            for job in finished:
                if execution := self._executions.pop(job.id, None):
                    execution.delete(job, pipeline)
            if finished:
                pipeline.delete(*(job.key for job in finished))
                pipeline.hincrby(worker.key, "successful_job_count", len(finished))
            for job in running:
                if job.id not in self._executions:
                    job.save(pipeline)  # it may never have been in Redis, or not since that was emptied
                    pipeline.expire(job.key, job.ttl or RECORD_TTL)
                    job.prepare_for_execution(worker.name, pipeline)
                    self._executions[job.id] = Execution.create(job, RECORD_TTL, pipeline, worker.name)
                elif renew:
                    self._executions[job.id].heartbeat(job.started_job_registry, RECORD_TTL, pipeline)
                    pipeline.expire(job.key, job.ttl or RECORD_TTL)
            worker.set_state("busy" if is_busy else "idle", pipeline)
            worker.heartbeat(RECORD_TTL, pipeline)
            pipeline.execute()
        if renew:
            self._renewed_at = time.monotonic()


def fetch_own_jobs(ids: list[str]) -> list[Job]:
    """Load those jobs. Any that Retinue did not make is logged and deleted."""
    with redis().pipeline(transaction=False) as pipeline:
        for job_id in ids:
            pipeline.hgetall(Job.key_for(job_id))
        records = pipeline.execute(raise_on_error=False)
    jobs = []
    for job_id, record in zip(ids, records, strict=True):
        if job := _own_job(job_id, record):
            jobs.append(job)
        elif record:  # or else it has expired
            logger.warning("The job %r is not one of Retinue's, so it was deleted.", job_id[:100])
            redis().delete(Job.key_for(job_id))
    return jobs


def _own_job(job_id: str, record: Any) -> Job | None:
    """Decode a job's record, if it names Retinue's one job function and two session ids."""
    try:
        job = Job(job_id, redis(), JSONSerializer)
        job.restore(record)
        are_ids = [type(pk) is int and 0 < pk < 2**63 for pk in job.args] == [True, True]
        return job if are_ids and job.func_name == JOB_FUNCTION and job.origin in QUEUES else None
    except Exception:  # RQ raises errors of many kinds for a record that it did not write
        return None


def forget_worker(name: str) -> None:
    """Remove a worker and its jobs from RQ's records. The sweep makes new jobs for its sessions."""
    index = WORKER_EXECUTIONS_KEY_TEMPLATE.format(name)
    gone = Worker([queue(each) for each in QUEUES], name, connection=redis(), prepare_for_work=False)
    members: Any = redis().smembers(index)
    with redis().pipeline(transaction=False) as pipeline:
        for member in members:
            execution = Execution.from_composite_key(member.decode(), redis())
            job = Job(execution.job_id, redis())
            for job.origin in QUEUES:
                execution.delete(job, pipeline)
            pipeline.delete(job.key)
        worker_registration.unregister(gone, pipeline)
        pipeline.delete(gone.key, index)
        pipeline.execute()
