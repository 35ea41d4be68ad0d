"""Counting tokens and money, and the budgets that limit them."""

import time
from collections import defaultdict
from functools import lru_cache
from typing import Any

from django.db.models import F, Sum

from sessions_app.llm.types import Usage
from sessions_app.models import DailyBudget, DailyUsage, Session
from sessions_app.store.rows import execute
from sessions_app.store.tx import Tx

DAY_USED_UP = "The daily budget of {} is used up. Retry after midnight UTC, or ask an admin."
COUNTS = ("prompt_tokens", "completion_tokens", "cached_tokens")
_TABLE = DailyUsage._meta.db_table
_SUMMED = (*COUNTS, "cost", "unpriced_calls")
_ADD_TO_DAY = (
    f"INSERT INTO {_TABLE} (user_id, day, model, {', '.join(_SUMMED)}) "
    "VALUES (%s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT (user_id, day, model) DO UPDATE SET "
    + ", ".join(f"{name} = {_TABLE}.{name} + excluded.{name}" for name in _SUMMED)
)


def add_usage(row: Any, prefix: str, usage: Usage, cost: float | None) -> None:
    """Add to the row's counters whose names begin with `prefix`. One unknown price makes the sum unknown."""
    fields = row.__dict__
    fields[prefix + "prompt_tokens"] += usage.prompt_tokens
    fields[prefix + "completion_tokens"] += usage.completion_tokens
    fields[prefix + "cached_tokens"] += usage.cached_tokens
    so_far = fields[prefix + "cost"]
    fields[prefix + "cost"] = None if cost is None or so_far is None else so_far + cost


class DayTotal:
    def __init__(self) -> None:
        self.prompt_tokens = self.completion_tokens = self.cached_tokens = self.unpriced_calls = 0
        self.cost = 0.0


class Today:
    """What one transaction adds to each user's day."""

    def __init__(self, tx: Tx) -> None:
        self.day = tx.now.date()
        self._added: dict[tuple[int, str], DayTotal] = defaultdict(DayTotal)
        self._stored: dict[int, tuple[int, float]] = {}
        tx.before_commit.append(self.save)

    def add(self, session: Session, usage: Usage, cost: float | None) -> None:
        total = self._added[session.user_id, session.model]
        add_usage(total, "", usage, cost or 0.0)
        total.unpriced_calls += cost is None

    def used_by(self, user_id: int) -> tuple[int, float]:
        """The tokens and the known dollars of the user's day so far."""
        if user_id not in self._stored:
            rows = DailyUsage.objects.filter(user_id=user_id, day=self.day)
            sums = rows.aggregate(
                tokens=Sum(F("prompt_tokens") + F("completion_tokens")), dollars=Sum("cost")
            )
            self._stored[user_id] = sums["tokens"] or 0, sums["dollars"] or 0.0
        tokens, dollars = self._stored[user_id]
        added = [total for (user, _), total in self._added.items() if user == user_id]
        tokens += sum(total.prompt_tokens + total.completion_tokens for total in added)
        return tokens, dollars + sum(total.cost for total in added)

    def save(self) -> None:
        # These rows are shared between sessions. They are written last and in a fixed order, so that two
        # workers can never each hold one that the other waits for.
        for (user_id, model), total in sorted(self._added.items()):
            execute(_ADD_TO_DAY, [user_id, self.day, model, *(getattr(total, name) for name in _SUMMED)])


def count(tx: Tx, session: Session, usage: Usage, cost: float | None) -> None:
    """Charge a model call to its session, to that one's family and to its user's day."""
    add_usage(session, "", usage, cost)
    add_usage(session, "total_", usage, cost)
    if session.root_id != session.pk:
        add_usage(tx.root(session), "total_", usage, cost)
    tx.part(Today).add(session, usage, cost)


@lru_cache(maxsize=1)
def _daily_budgets(second: int) -> dict[int, DailyBudget]:
    return DailyBudget.objects.in_bulk()


def spent_budget(tx: Tx, session: Session) -> str | None:
    """Say which budget is used up, if one is. No model call may start then."""
    root = tx.root(session)
    used = root.total_prompt_tokens + root.total_completion_tokens
    if root.token_budget is not None and used >= root.token_budget:
        return f"The token budget of {root.token_budget} is used up ({used} tokens). Retry with a larger one."
    if not (daily := _daily_budgets(int(time.monotonic())).get(session.user_id)):
        return None
    tokens, dollars = tx.part(Today).used_by(session.user_id)
    if daily.tokens is not None and tokens >= daily.tokens:
        return DAY_USED_UP.format(f"{daily.tokens} tokens")
    if daily.dollars is not None and dollars >= daily.dollars:
        return DAY_USED_UP.format(f"${daily.dollars:,.2f}")
    return None
