"""What a transaction announces through Redis once it has committed. Any of it may be lost."""

import logging
from collections import defaultdict
from functools import cache

import django_rq
from django.conf import settings
from redis import RedisError
from redis.client import Pipeline
from rq import Queue

from sessions_app.common.strings import Json
from sessions_app.models import Event, Message, Session

from .frames import FOR_ALL_SOCKETS, Frame, frame_of
from .layer import DELTAS, layer, redis, session_group, user_group

logger = logging.getLogger(__name__)
QUEUES = tuple(settings.RQ_QUEUES)  # in order of priority
JOB_FUNCTION = "sessions_app.jobs.host.activate"
JOB_TTL = 3600  # a job that expires unclaimed is made again by the sweep


@cache
def queue(name: str) -> Queue:
    return django_rq.get_queue(name, connection=redis())


def job_options(session_id: int) -> Json:
    return {"timeout": -1, "ttl": JOB_TTL, "description": f"Session {session_id}"}


class Outbox:
    def __init__(self) -> None:
        self.stored: list[tuple[int, Message | Event]] = []  # with the id of the session's user
        self.messages: list[tuple[str, Json]] = []  # for groups of the channel layer
        self.jobs: dict[int, int] = {}  # sessions that need a worker, with their roots
        # Unstored frames of which only the newest matters, by session and subject. A worker merges them.
        self.latest: dict[tuple[int, int], str] = {}
        self.log: list[tuple[int, str]] = []  # lines with their levels, true only once committed

    def __bool__(self) -> bool:
        return bool(self.stored or self.messages or self.jobs or self.latest or self.log)

    def enqueue(self, session: Session) -> None:
        self.jobs[session.pk] = session.root_id

    @property
    def is_only_for_watchers(self) -> bool:
        """Whether it has only a conversation's text, on which no agent's or client's next step depends."""
        has_events = any(isinstance(row, Event) for _, row in self.stored)
        return not (self.jobs or has_events) and all(group == DELTAS for group, _ in self.messages)

    def send(self) -> None:
        send_together([self])

    def add_to(self, pipeline: Pipeline) -> None:
        """Add everything. A frame or message that cannot be encoded is logged, and the rest still go."""
        for name, jobs in self._jobs_by_queue().items():
            queue(name).enqueue_many(jobs, pipeline=pipeline)
        for group, message in [*self._frames_by_group(), *self.messages]:
            try:
                pipeline.publish(layer().group_prefix + group, layer().serialize(message))
            except Exception:
                logger.exception("A message to the group %s could not be encoded.", group)

    def _jobs_by_queue(self) -> dict[str, list]:
        by_queue = defaultdict(list)
        for session_id, root_id in self.jobs.items():
            job = Queue.prepare_data(JOB_FUNCTION, (session_id, root_id), **job_options(session_id))
            by_queue[QUEUES[session_id != root_id]].append(job)
        return by_queue

    def _frames_by_group(self) -> list[tuple[str, Json]]:
        by_session: dict[int, list[Frame]] = defaultdict(list)
        by_user: dict[int, list[Frame]] = defaultdict(list)
        for user_id, row in self.stored:
            try:
                frame = frame_of(row)
            except Exception:
                logger.exception("Frame %s of session %s could not be encoded.", row.seq, row.session_id)
                continue
            by_session[frame.session_id].append(frame)
            if frame.type in FOR_ALL_SOCKETS:
                by_user[user_id].append(frame)
        return [
            *((session_group(pk), {"type": "stored", "frames": f}) for pk, f in by_session.items()),
            *((user_group(pk), {"type": "news", "frames": f}) for pk, f in by_user.items()),
        ]


def send_together(outboxes: list[Outbox]) -> None:
    """Publish them in order, in one trip to Redis."""
    if not any(outboxes):
        return
    for level, line in (entry for outbox in outboxes for entry in outbox.log):
        logger.log(level, "%s", line)
    try:
        with redis().pipeline(transaction=False) as pipeline:
            for outbox in outboxes:
                outbox.add_to(pipeline)
            pipeline.execute()
    except RedisError as error:
        logger.debug("Redis is away, so sweeps will have to find the news: %s", error)
