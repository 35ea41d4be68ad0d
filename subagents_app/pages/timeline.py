"""A run as bars on one time axis: the main agent, each task of a subagent, and each side task."""

from datetime import datetime
from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.db.models import Case, F, Max, Q, Value, When
from django.utils import timezone

from sessions_app.models import ACTIVE, Session, SessionType

BARS_A_PAGE = 50
TICKS = 4
THINNEST = 0.6  # per cent
USAGE = ("prompt_tokens", "completion_tokens", "cached_tokens", "cost")


class Bar(NamedTuple):
    session_id: int
    title: str
    role: str
    phase: str
    start: datetime
    end: datetime | None
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cost: float | None


def timeline(main: Session, page_number: int) -> dict[str, Any]:
    sides = main.children.filter(type=SessionType.SIDE_TASK)
    ended = Case(When(~Q(phase__in=ACTIVE), then=F("active_at")))
    side_bars = sides.values_list("id", "title", Value(""), "phase", "created_at", ended, *USAGE)
    task_bars = main.executions.values_list(
        "child_id", "title", "agent_type", "status", "created_at", "ended_at", *(f"total_{n}" for n in USAGE)
    )
    page = Paginator(task_bars.union(side_bars, all=True).order_by("created_at", "child_id"), BARS_A_PAGE)
    shown = page.get_page(page_number)
    own_end = None if main.is_active else main.active_at
    own = Bar(main.pk, "", "", main.phase, main.created_at, own_end, *(getattr(main, n) for n in USAGE))

    now = timezone.now()
    last_side = sides.aggregate(end=Max(Case(When(phase__in=ACTIVE, then=Value(now)), default="active_at")))
    span = (max(own_end or now, last_side["end"] or own.start) - own.start).total_seconds()
    span = max(span, TICKS)

    def placed(bar: Bar) -> tuple[Bar, str, str]:
        left, right = (
            100 * (moment - own.start).total_seconds() / span for moment in (bar.start, bar.end or now)
        )
        return bar, f"{min(left, 100 - THINNEST):.2f}%", f"{max(right - left, THINNEST):.2f}%"

    return {
        "page": shown,
        "bars": [placed(bar) for bar in (own, *map(Bar._make, shown))],
        "ticks": [span * tick / TICKS for tick in range(TICKS + 1)],
    }
