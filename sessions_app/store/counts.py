"""How much work there is and where it stands, for the admin and for `/metrics`."""

from collections.abc import Iterable
from datetime import timedelta

from django.db.models import Count, Min, Q, QuerySet
from django.utils import timezone
from redis import RedisError

from sessions_app.actions.leases import has_exited, live_workers
from sessions_app.models import ACTIVE, Phase, Session
from sessions_app.store.outbox import QUEUES, queue


def running_workers() -> list[str]:
    """The names of the workers whose lease stands, less any whose process is known to have ended."""
    return [worker.name for worker in live_workers() if not has_exited(worker)]


def held() -> Q:
    return Q(worker__in=running_workers())


def queued() -> Q:
    """Sessions that need a worker: those that are due, and those whose worker is lost."""
    return _due() | Q(worker__gt="") & ~held()


def _due() -> Q:
    return Q(ready_at__lte=timezone.now(), worker="")


def parked() -> Q:
    return Q(phase__in=ACTIVE, worker="") & ~_due()


def failed_lately() -> Q:
    return Q(phase=Phase.FAILED, active_at__gt=timezone.now() - timedelta(hours=24))


def tally(rows: QuerySet, field: str, choices: Iterable[str]) -> dict[str, int]:
    return dict.fromkeys(choices, 0) | dict(rows.order_by().values_list(field).annotate(Count("pk")))


def longest_wait() -> float:
    """The most seconds for which any session has been due without a worker."""
    due = Session.objects.filter(_due()).aggregate(since=Min("ready_at"))["since"]
    return (timezone.now() - due).total_seconds() if due else 0


def queue_depths() -> dict[str, int]:
    """Count the jobs in each queue. Empty if Redis does not answer."""
    try:
        return {name: queue(name).count for name in QUEUES}
    except RedisError:
        return {}
