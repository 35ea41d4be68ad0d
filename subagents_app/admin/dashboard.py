"""The admin's front page and its sidebar."""

from datetime import timedelta
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db.models import F, QuerySet, Sum
from django.http import HttpRequest
from django.utils import timezone
from django_rq.models import Dashboard as Queues

from sessions_app.admin import cells
from sessions_app.admin.approvals import open_for_admins
from sessions_app.common.strings import Json
from sessions_app.models import (
    ApiToken,
    Approval,
    DailyUsage,
    McpConfig,
    ModelConfig,
    Session,
    SignInLink,
    Worker,
)
from sessions_app.models.accounts import OidcIdentity
from sessions_app.store import counts
from subagents_app.models import SubagentExecution

from .executions import silent

USAGE_DAYS = 14
LISTED_FAILURES = 5
LISTED_SPENDERS = 20
SLOW_QUEUE_SECONDS = 5
SIDEBAR: dict[str, list[tuple[str, str, Any]]] = {
    "Work": [
        ("Executions", "account_tree", SubagentExecution),
        ("Sessions", "forum", Session),
        ("Approvals", "approval", Approval),
        ("Workers", "memory", Worker),
        ("Queues", "stacks", Queues),
    ],
    "Access": [
        ("Users", "group", User),
        ("API tokens", "key", ApiToken),
        ("Sign-in links", "link", SignInLink),
        ("OpenID identities", "badge", OidcIdentity),
    ],
    "Services": [("Models", "neurology", ModelConfig), ("MCP servers", "extension", McpConfig)],
}


class Tile(NamedTuple):
    label: str
    value: int | str
    detail: str
    url: str
    alarming: bool = False


def sidebar(request: HttpRequest) -> list[Json]:
    home = {"items": [{"title": "Dashboard", "icon": "speed", "link": "/admin/"}]}
    return [home] + [
        {"title": group, "items": [{"title": t, "icon": i, "link": cells.list_url(m)} for t, i, m in pages]}
        for group, pages in SIDEBAR.items()
    ]


def dashboard(request: HttpRequest, context: Json) -> Json:
    failures = Session.objects.filter(counts.failed_lately())
    failed = failures.count()
    latest = failures.order_by("-active_at")[: LISTED_FAILURES if failed else 0]
    return context | {
        "title": "Dashboard",
        "tiles": _tiles(failed),
        "redis_up": bool(counts.queue_depths()),
        "failures": [(cells.row_link(each), each.error, cells.moment(each.active_at)) for each in latest],
        "usage_days": USAGE_DAYS,
        "usage": _usage(),
    }


def _tiles(failed: int) -> list[Tile]:
    def sessions(work: str) -> str:
        return cells.list_url(Session, work=work)

    running, queued = (Session.objects.filter(each()).count() for each in (counts.held, counts.queued))
    parked = counts.tally(Session.objects.filter(counts.parked()), "waiting_for", ())
    causes = ", ".join(
        f"{count:,} for {cause or 'a call or a delay'}" for cause, count in sorted(parked.items())
    )
    wait, workers, approvals = counts.longest_wait(), len(counts.running_workers()), open_for_admins().count()
    latency = f"{wait:.1f}s" if wait < 10 else cells.duration(wait)
    quiet = SubagentExecution.objects.filter(silent()).count()
    quiet_url = cells.list_url(SubagentExecution, attention="silent")
    return [
        Tile("Running", running, "held by a worker", sessions("running")),
        Tile("Parked", sum(parked.values()), causes or "waiting, with no worker", sessions("parked")),
        Tile("Queued", queued, "due, with no worker yet", sessions("queued")),
        Tile("Queue latency", latency, "the longest wait now", sessions("queued"), wait > SLOW_QUEUE_SECONDS),
        Tile("Live workers", workers, "whose lease stands", cells.list_url(Worker), not workers),
        Tile("Failures", failed, "in the last 24 hours", sessions("failed"), failed > 0),
        Tile("Silent subagents", quiet, "for 5 minutes or more", quiet_url, quiet > 0),
        Tile("Approvals", approvals, "that need an admin", cells.list_url(Approval), approvals > 0),
    ]


def _usage() -> dict[str, list[Json]]:
    recent = DailyUsage.objects.filter(day__gt=timezone.now().date() - timedelta(days=USAGE_DAYS))
    return {
        "day": _shares(_summed(recent, "day").order_by("-label")),
        "model": _shares(_summed(recent, "model").order_by("-total", "label")[:LISTED_SPENDERS]),
        "user": _shares(_summed(recent, "user__username").order_by("-total", "label")[:LISTED_SPENDERS]),
    }


def _summed(usage: QuerySet[DailyUsage], by: str) -> QuerySet:
    return usage.values(label=F(by)).annotate(
        prompt=Sum("prompt_tokens"),
        completion=Sum("completion_tokens"),
        cached=Sum("cached_tokens"),
        total=Sum(F("prompt_tokens") + F("completion_tokens")),
        dollars=Sum("cost"),
        unpriced=Sum("unpriced_calls"),
    )


def _shares(sums: QuerySet) -> list[Json]:
    most = max((row["total"] for row in sums), default=0) or 1
    return [
        row
        | {
            "label": str(row["label"]),
            "share": round(100 * row["total"] / most),
            "cost": cells.partial_money(row["dollars"], row["unpriced"]),
        }
        for row in sums
    ]
