"""How values look in the admin. Whatever comes in is escaped."""

from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from django.contrib.admin.utils import quote
from django.db.models import Model
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html

from sessions_app.models import Worker

NOTHING = "–"


def list_url(model: type[Model], **filters: Any) -> str:
    path = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
    return f"{path}?{urlencode(filters)}" if filters else path


def row_url(model: type[Model], pk: Any) -> str:
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_change", args=[quote(pk)])


def link(url: str, text: Any) -> str:
    return format_html('<a class="op-link" href="{}">{}</a>', url, text)


def row_link(row: Model) -> str:
    return link(row_url(type(row), row.pk), str(row))


def worker_link(name: str) -> str:
    return link(row_url(Worker, name), name) if name else NOTHING


def badge(state: str) -> str:
    return format_html('<span class="op-badge" data-state="{0}">{0}</span>', state)


def stacked(main: Any, detail: Any) -> str:
    return format_html('<span class="op-stack"><span>{}</span><small>{}</small></span>', main, detail)


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    return f"${dollars:.4f}" if 0 < dollars < 1 else f"${dollars:,.2f}"


def partial_money(dollars: float, unpriced_calls: int) -> str:
    """Show a sum that leaves out the calls whose price is unknown."""
    if not unpriced_calls:
        return money(dollars)
    return f"{money(dollars)} + unknown" if dollars else money(None)


def usage(row: Any) -> str:
    """A session's or an execution's totals."""
    tokens = f"{row.total_prompt_tokens:,} in, {row.total_completion_tokens:,} out"
    return stacked(tokens, f"{row.total_cached_tokens:,} cached, cost {money(row.total_cost)}")


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def ago(time: datetime) -> str:
    return f"{duration((timezone.now() - time).total_seconds())} ago"


def moment(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC" if time else NOTHING
