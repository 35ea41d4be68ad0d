"""A run as bars on one time axis: the main agent, each task of a subagent, and each side task."""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.db.models import Case, F, Max, OuterRef, Q, Subquery, Value, When
from django.utils import timezone

from sessions_app.models import ACTIVE, ENDED, Event, Message, Role, Session, SessionType

BARS_A_PAGE = 50
TICKS = 4
THINNEST = 0.6  # per cent
SHORTEST_PAUSE = timedelta(seconds=10)
Pause = tuple[datetime, datetime]
USAGE = ("prompt_tokens", "completion_tokens", "cached_tokens", "cost")


class Bar(NamedTuple):
    session_id: int
    task_id: int  # 0 for a session that is no subagent
    title: str
    role: str
    phase: str
    start: datetime
    end: datetime | None
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cost: float | None


class Axis(NamedTuple):
    start: datetime
    pauses: list[Pause]  # in which a night between two messages would squeeze all the work into slivers

    def at(self, moment: datetime) -> float:
        paused = (min(until, moment) - since for since, until in self.pauses if since < moment)
        return (moment - self.start - sum(paused, timedelta())).total_seconds()


def timeline(main: Session, page_number: int) -> dict[str, Any]:
    sides = main.children.filter(type=SessionType.SIDE_TASK)
    ended = Case(When(~Q(phase__in=ACTIVE), then=F("active_at")))
    side_bars = sides.values_list("id", Value(0), "title", Value(""), "phase", "created_at", ended, *USAGE)
    task_bars = main.executions.values_list(
        "child_id",
        "id",
        "title",
        "agent_type",
        "status",
        "created_at",
        "ended_at",
        *(f"total_{n}" for n in USAGE),
    )
    page = Paginator(task_bars.union(side_bars, all=True).order_by("created_at", "child_id"), BARS_A_PAGE)
    shown = page.get_page(page_number)
    own_end = None if main.is_active else main.active_at
    own = Bar(main.pk, 0, "", "", main.phase, main.created_at, own_end, *(getattr(main, n) for n in USAGE))

    now = timezone.now()
    last_side = sides.aggregate(end=Max(Case(When(phase__in=ACTIVE, then=Value(now)), default="active_at")))
    axis = Axis(main.created_at, _pauses(main, side_bars))
    tick = max(1, math.ceil(axis.at(max(own_end or now, last_side["end"] or own.start)) / TICKS))

    def placed(bar: Bar) -> tuple[Bar, str, str, datetime]:
        """With its left edge, its width, and when it would have begun had it never paused."""
        end = bar.end or now
        left, seconds = axis.at(bar.start), axis.at(end) - axis.at(bar.start)
        scale = 100 / (tick * TICKS)
        place = f"{min(left * scale, 100 - THINNEST):.2f}%", f"{max(seconds * scale, THINNEST):.2f}%"
        return bar, *place, end - timedelta(seconds=seconds)

    return {
        "page": shown,
        "bars": [placed(bar) for bar in (own, *map(Bar._make, shown))],
        "ticks": [tick * count for count in range(TICKS + 1)],
        "has_pauses": bool(axis.pauses),
    }


def _pauses(main: Session, side_bars: Iterable[tuple[Any, ...]]) -> list[Pause]:
    """From the end of each run to the message that began the next, unless a side task was at work."""
    earlier = {"session": main, "seq__lt": OuterRef("seq")}
    statuses = Event.objects.filter(type="session_status", **earlier).order_by("-seq").values("data")
    times = Message.objects.filter(**earlier).order_by("-seq").values("created_at")
    said = main.messages.shown().filter(role=Role.USER)
    rows = said.values_list(Subquery(statuses[:1]), Subquery(times[:1]), "created_at")
    pauses = [
        (since or main.created_at, until)
        for status, since, until in rows
        if not status or status["phase"] in ENDED
    ]
    pauses = [(since, until) for since, until in pauses if until - since > SHORTEST_PAUSE]
    sides = list(map(Bar._make, side_bars))
    return [
        (since, until)
        for since, until in pauses
        if not any(side.start < until and (side.end or until) > since for side in sides)
    ]
