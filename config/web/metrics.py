"""`/metrics`, for Prometheus. All is read from the database and Redis, so every web process says the same."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Sum
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_safe

from sessions_app.actions.accounts import find_token
from sessions_app.models import Approval, DailyUsage, Phase, Session
from sessions_app.store import counts
from subagents_app.models import Status, SubagentExecution


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    token = find_token(secret.strip()) if scheme.lower() == "bearer" else None
    if not token:
        return JsonResponse(
            {"detail": "Send an admin's token."}, status=401, headers={"WWW-Authenticate": "Bearer"}
        )
    if not token.user.is_staff:
        return JsonResponse({"detail": "Only an admin may read the metrics."}, status=403)
    from prometheus_client import CONTENT_TYPE_LATEST, generate_latest  # most servers are never scraped

    return HttpResponse(generate_latest(MetricsCollector()), content_type=CONTENT_TYPE_LATEST)


class MetricsCollector:
    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily as Counter
        from prometheus_client.core import GaugeMetricFamily as Gauge

        sessions = Gauge("retinue_sessions", "Sessions, subagents' included.", labels=["phase"])
        yield _filled(sessions, counts.tally(Session.objects.all(), "phase", Phase.values))
        executions = Gauge("retinue_executions", "Subagents' tasks.", labels=["status"])
        yield _filled(executions, counts.tally(SubagentExecution.objects.all(), "status", Status.values))
        yield Gauge("retinue_workers", "Workers whose lease stands.", len(counts.running_workers()))
        held = Session.objects.filter(counts.held()).count()
        yield Gauge("retinue_runs", "Sessions that a worker holds.", held)
        approvals = Approval.objects.filter(state=Approval.State.OPEN).count()
        yield Gauge("retinue_open_approvals", "Calls that wait for a person.", approvals)
        wait = counts.longest_wait()
        yield Gauge("retinue_queue_wait_seconds", "The longest that a session has been due.", wait)

        depths = counts.queue_depths()
        yield Gauge("retinue_redis_up", "Whether Redis answers.", bool(depths))
        yield _filled(Gauge("retinue_queued_jobs", "Jobs in Redis.", labels=["queue"]), depths)

        tokens = Counter("retinue_tokens", "Tokens used; prompt includes cached.", labels=["model", "kind"])
        cost = Counter("retinue_cost_dollars", "Cost, where the price is known.", labels=["model"])
        kinds = ("prompt", "completion", "cached")
        sums = [Sum(f"{kind}_tokens") for kind in kinds]
        for model, dollars, *totals in DailyUsage.objects.values_list("model").annotate(Sum("cost"), *sums):
            cost.add_metric([model], dollars or 0)
            for kind, count in zip(kinds, totals, strict=True):
                tokens.add_metric([model, kind], count)
        yield from (tokens, cost)


def _filled(family: Any, values: dict[str, int]) -> Any:
    for label, value in values.items():
        family.add_metric([label], value)
    return family
