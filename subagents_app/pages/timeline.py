"""A run as bars on one time axis: the main agent, each task of a subagent, and each side task.

A workflow has one bar for all its agents.
"""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.db.models import OuterRef, Subquery, Value
from django.utils import timezone

from sessions_app.models import ACTIVE, Message, Session, SessionType
from sessions_app.workspace.types.merges import Merge
from subagents_app.models import SubagentExecution
from subagents_app.workflows.progress import progress_of

from .steps import state_of_task

BARS_A_PAGE = 50
TICKS = 4
THINNEST = 0.6  # per cent
SHORTEST_PAUSE = timedelta(seconds=10)
Span = tuple[datetime, datetime]


@dataclass
class Bar:
    session_id: int
    title: str
    phase: str
    waiting_for: str
    start: datetime
    end: datetime | None
    spent: Any  # has the token counts and the cost, in fields whose names begin with `prefix`
    prefix: str = ""
    task_id: int = 0  # for a subagent
    role: str = ""
    merge: Merge | None = None


class Axis(NamedTuple):
    start: datetime
    pauses: list[Span]  # left out, or a night between two messages would squeeze all the work into slivers

    def at(self, moment: datetime) -> float:
        """The seconds of work up to the moment."""
        paused = (min(until, moment) - since for since, until in self.pauses if since < moment)
        return (moment - self.start - sum(paused, timedelta())).total_seconds()


def timeline(main: Session, page_number: int) -> dict[str, Any]:
    now = timezone.now()
    own = _session_bar(main)
    sides = {side.pk: _session_bar(side) for side in main.children.filter(type=SessionType.SIDE_TASK)}
    tasks = main.executions.filter(workflow=None)
    side_keys = main.children.filter(type=SessionType.SIDE_TASK).values_list("id", Value(0), "created_at")
    keys = tasks.values_list("child_id", "id", "created_at").union(side_keys, all=True)
    page = Paginator(keys.order_by("created_at", "child_id"), BARS_A_PAGE).get_page(page_number)
    shown = tasks.select_related("child").defer("task", "result", "latest_output", "note")
    by_id = shown.in_bulk([task_id for _, task_id, _ in page])
    bars = [_task_bar(by_id[task_id]) if task_id else sides[child_id] for child_id, task_id, _ in page]

    side_spans = [(side.start, side.end or now) for side in sides.values()]
    axis = Axis(main.created_at, _pauses(main, side_spans))
    tick = max(1, math.ceil(axis.at(max([own.end or now, *(end for _, end in side_spans)])) / TICKS))

    def placed(bar: Bar) -> tuple[Bar, str, str, datetime]:
        """The bar with its left edge, its width, and when it would have begun had it never paused."""
        end = bar.end or now
        left, seconds = axis.at(bar.start), axis.at(end) - axis.at(bar.start)
        scale = 100 / (tick * TICKS)
        place = f"{min(left * scale, 100 - THINNEST):.2f}%", f"{max(seconds * scale, THINNEST):.2f}%"
        return bar, *place, end - timedelta(seconds=seconds)

    return {
        "page": page,
        "bars": [placed(bar) for bar in (own, *bars)],
        "ticks": [tick * count for count in range(TICKS + 1)],
        "has_pauses": bool(axis.pauses),
    }


def _session_bar(session: Session) -> Bar:
    end = None if session.is_active else session.active_at
    return Bar(
        session.pk, session.title, session.phase, session.waiting_for, session.created_at, end, session
    )


def _task_bar(task: SubagentExecution) -> Bar:
    phase, waiting_for = state_of_task(task)
    spent, prefix = (progress_of(task.child_id).spent, "") if task.is_workflow else (task, "total_")
    times = task.created_at, task.ended_at
    return Bar(
        task.child_id,
        task.title,
        phase,
        waiting_for,
        *times,
        spent,
        prefix,
        task.pk,
        task.agent_type,
        task.merge,
    )


def _pauses(main: Session, side_spans: list[Span]) -> list[Span]:
    """From the end of each run to the start of the next, unless a side task was at work."""
    earlier = Message.objects.filter(session=main, seq__lt=OuterRef("seq")).order_by("-seq")
    statuses = main.events.filter(type="session_status").order_by("seq")
    pauses: list[Span] = []
    resting_since: datetime | None = main.created_at
    for status, last_message_at in statuses.values_list("data", Subquery(earlier.values("created_at")[:1])):
        # A status that was stored by 0.1.0 has no time of its own.
        at = datetime.fromisoformat(status["at"]) if "at" in status else last_message_at or main.created_at
        if status["phase"] not in ACTIVE:
            resting_since = resting_since or at
        elif resting_since:
            pauses.append((resting_since, at))
            resting_since = None
    return [
        (since, until)
        for since, until in pauses
        if until - since > SHORTEST_PAUSE
        and not any(start < until and end > since for start, end in side_spans)
    ]
