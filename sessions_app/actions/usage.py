"""Counting tokens and money, and the budgets that limit them."""

import time
from functools import lru_cache
from typing import Any

from django.db.models import F, Sum

from sessions_app.llm.types import Usage
from sessions_app.models import DailyBudget, DailyUsage, Session
from sessions_app.store.rows import execute
from sessions_app.store.tx import Tx

COUNTS = ("prompt_tokens", "completion_tokens", "cached_tokens")
_TABLE = DailyUsage._meta.db_table
_ADD_TO_DAY = (
    f"INSERT INTO {_TABLE} (user_id, day, model, {', '.join(COUNTS)}, cost) "
    "VALUES (%s, %s, %s, %s, %s, %s, %s) ON CONFLICT (user_id, day, model) DO UPDATE SET "
    + ", ".join(f"{name} = {_TABLE}.{name} + excluded.{name}" for name in (*COUNTS, "cost"))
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
        self.prompt_tokens, self.completion_tokens, self.cached_tokens, self.cost = 0, 0, 0, 0.0


class Today:
    """What one transaction adds to each user's day."""

    def __init__(self, tx: Tx) -> None:
        self.day = tx.now.date()
        self.added: dict[tuple[int, str], DayTotal] = {}
        self.stored: dict[int, int] = {}
        tx.before_commit.append(self.save)

    def used_by(self, user_id: int) -> int:
        if user_id not in self.stored:
            rows = DailyUsage.objects.filter(user_id=user_id, day=self.day)
            self.stored[user_id] = (
                rows.aggregate(n=Sum(F("prompt_tokens") + F("completion_tokens")))["n"] or 0
            )
        added = (total for (user, _), total in self.added.items() if user == user_id)
        return self.stored[user_id] + sum(total.prompt_tokens + total.completion_tokens for total in added)

    def save(self) -> None:
        # Last and in order, so that two workers cannot deadlock on these rows.
        for user_id, model in sorted(self.added):
            execute(_ADD_TO_DAY, [user_id, self.day, model, *vars(self.added[user_id, model]).values()])


def count(tx: Tx, session: Session, usage: Usage, cost: float | None) -> None:
    add_usage(session, "", usage, cost)
    add_usage(session, "total_", usage, cost)
    if session.root_id != session.pk:
        add_usage(tx.root(session), "total_", usage, cost)
    add_usage(tx.part(Today).added.setdefault((session.user_id, session.model), DayTotal()), "", usage, cost)


@lru_cache(maxsize=1)
def _daily_budgets(second: int) -> dict[int, int]:
    return dict(DailyBudget.objects.values_list("user_id", "tokens"))


def spent_budget(tx: Tx, session: Session) -> str | None:
    """Why no model call may start, if none may."""
    root = tx.root(session)
    used = root.total_prompt_tokens + root.total_completion_tokens
    if root.token_budget is not None and used >= root.token_budget:
        return f"The token budget of {root.token_budget} is used up ({used} tokens). Retry with a larger one."
    daily = _daily_budgets(int(time.monotonic())).get(session.user_id)
    if daily is not None and tx.part(Today).used_by(session.user_id) >= daily:
        return f"The daily budget of {daily} tokens is used up. Retry after midnight UTC, or ask an admin."
    return None
