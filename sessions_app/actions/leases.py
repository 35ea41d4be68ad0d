"""Workers' leases, by the database's clock, and the search for work that Redis has lost."""

import os
import socket
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import psutil
from django.conf import settings
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from sessions_app.models import Session, Worker

LEASE = timedelta(seconds=8)
OVERDUE = timedelta(seconds=1)


@cache
def this_machine() -> str:
    """Equal for two processes only if a process id means the same to both."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    if boot.exists():
        return f"{socket.gethostname()} {boot.read_text().strip()} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def live_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(beat_at__gt=Now() - LEASE)


def beat(name: str) -> dict[int, int]:
    """Renew the lease, and return the epoch of each session that the worker still holds."""
    if not Worker.objects.filter(name=name).update(beat_at=Now()):
        Worker.objects.create(name=name, machine=this_machine(), pid=os.getpid())
    return dict(Session.objects.filter(worker=name).values_list("id", "epoch"))


def has_exited(worker: Worker) -> bool:
    if worker.machine != this_machine():
        return False
    try:
        return psutil.Process(worker.pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def lost_workers(judge_silence: bool) -> tuple[set[str], int]:
    """The names of the workers that are gone, and the number of those that are not."""
    # Claims first: a worker that starts between the two queries is then not taken for lost.
    holders = set(Session.objects.filter(worker__gt="").values_list("worker", flat=True).distinct())
    workers = list(Worker.objects.annotate(fresh=Q(beat_at__gt=Now() - LEASE)))
    alive = {
        worker.name for worker in workers if (worker.fresh or not judge_silence) and not has_exited(worker)
    }
    return (holders | {worker.name for worker in workers}) - alive, len(alive)


def due_sessions(ahead: timedelta, overdue_too: bool) -> list[tuple[int, int, datetime]]:
    """Sessions whose wait ends within `ahead`, and perhaps those whose job is overdue: id, root and time."""
    now = timezone.now()
    due = Session.objects.filter(ready_at__lte=now + ahead).values_list(
        "id", "type", "parent_id", "ready_at", "waiting_for", "worker", "tied_to", "parent__tied_to"
    )
    return [
        (pk, parent_id if kind == "SUBAGENT" else pk, ready_at)
        for pk, kind, parent_id, ready_at, waiting_for, worker, tie, parents_tie in due
        if (parents_tie if kind == "SUBAGENT" else tie) == settings.TIED_WORKER
        if ready_at and not worker and (waiting_for or (overdue_too and ready_at < now - OVERDUE))
    ]
