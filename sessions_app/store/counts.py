"""How much work there is and where it stands, for the admin and for `/metrics`."""

from collections.abc import Iterable
from datetime import timedelta

from django.db.models import Count, Min, Q, QuerySet
from django.utils import timezone
from redis import RedisError

from sessions_app.models import ACTIVE, Phase, Session
from sessions_app.store.outbox import QUEUES, queue


def held() -> Q:
    return Q(worker__gt="")


def queued() -> Q:
    return Q(ready_at__lte=timezone.now(), worker="")


def parked() -> Q:
    return Q(phase__in=ACTIVE, worker="") & ~queued()


def failed_lately() -> Q:
    return Q(phase=Phase.FAILED, active_at__gt=timezone.now() - timedelta(hours=24))


def tally(rows: QuerySet, field: str, choices: Iterable[str]) -> dict[str, int]:
    return dict.fromkeys(choices, 0) | dict(rows.order_by().values_list(field).annotate(Count("pk")))


def longest_wait() -> float:
    """In seconds, for which a session has been due without a worker."""
    due = Session.objects.filter(queued()).aggregate(since=Min("ready_at"))["since"]
    return (timezone.now() - due).total_seconds() if due else 0


def queue_depths() -> dict[str, int]:
    """Empty if Redis does not answer."""
    try:
        return {name: queue(name).count for name in QUEUES}
    except RedisError:
        return {}
