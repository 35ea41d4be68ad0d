"""Ends a worker whose process is alive but has stopped renewing its lease, so that another is started."""

import logging
import os
import time
from datetime import timedelta

from django import db
from django.db.models import F

from sessions_app.common.essential import start_essential_thread
from sessions_app.models import Worker

logger = logging.getLogger(__name__)
LOOK_SECONDS, MOST_MISSES = 2, 6


def watch(name: str) -> None:
    start_essential_thread("stall watch", lambda: _watch(name))


def _watch(name: str) -> None:
    lease = Worker.objects.filter(name=name)
    last_beat, misses = None, 0
    while misses < MOST_MISSES:
        time.sleep(LOOK_SECONDS)
        try:
            beat = lease.values_list("beat_at", flat=True).first()
            if beat and beat != last_beat:
                last_beat, misses = beat, 0
            elif last_beat:
                asked = time.monotonic()
                # A miss counts only if the worker could have written. SQLite writes only what has changed.
                lease.update(started_at=F("started_at") + timedelta(microseconds=1))
                misses = misses + 1 if time.monotonic() - asked < 1 else 0
        except db.Error:
            misses = 0
            db.connection.close()
    logger.error("Worker %s has stopped beating although the database answers, so it is ending.", name)
    os._exit(1)
