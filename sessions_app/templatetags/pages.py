"""Tags and filters for the users' pages."""

from datetime import datetime
from functools import cache
from typing import Any

from django import template
from django.conf import settings
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from sessions_app.pages.own_messages import in_readers_language
from sessions_app.pages.sidebar import session_list
from sessions_app.pages.states import EFFORTS, PERMISSIONS, state_of

register = template.Library()
register.filter("own_message", in_readers_language)


@register.inclusion_tag("parts/session_list.html", takes_context=True)
def sessions_of_user(context: template.Context) -> dict[str, Any]:
    return session_list(context["request"], context["main"].pk if "main" in context else 0)


@register.simple_tag
@cache
def icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("icons.svg"), name
    )


@register.simple_tag
def dot(phase: str, waiting_for: str = "") -> SafeString:
    tone, label = state_of(phase, waiting_for)
    return format_html(
        '<span class="dot {0}" role="img" aria-label="{1}" title="{1}"></span>', tone, _(label)
    )


@register.simple_tag
def badge(phase: str, waiting_for: str = "") -> SafeString:
    tone, label = state_of(phase, waiting_for)
    return format_html('<span class="badge {0}"><span class="dot {0}"></span>{1}</span>', tone, _(label))


@register.filter
def permission(level: str) -> str:
    return _(PERMISSIONS[level])


@register.inclusion_tag("parts/effort_field.html")
def effort_field(current: str = "") -> dict[str, Any]:
    """A choice among the usual efforts, and the current one if it is another."""
    choices = {name: _(label) for name, label in EFFORTS.items()}
    return {"choices": {**choices, current: choices.get(current, current)}, "current": current}


@register.simple_tag
def largest_request() -> int:
    return settings.MAX_REQUEST_BYTES


@register.filter
def tone(phase: str) -> str:
    return state_of(phase)[0]


@register.simple_tag
def usage(row: Any, prefix: str = "") -> SafeString:
    """The tokens, cached tokens and money in the row's fields whose names begin with `prefix`."""
    read, written, cached, cost = (
        getattr(row, prefix + name)
        for name in ("prompt_tokens", "completion_tokens", "cached_tokens", "cost")
    )
    exact = {"read": f"{read:,}", "cached": f"{cached:,}", "written": f"{written:,}"}
    rounded = {"tokens": brief(read + written), "cached": brief(cached), "money": money(cost)}
    return format_html(
        '<span class="usage" title="{}">{}</span>',
        _("%(read)s in, of which %(cached)s cached; %(written)s out") % exact,
        _("%(tokens)s tokens · %(cached)s cached · %(money)s") % rounded,
    )


def brief(count: int) -> str:
    if count < 10_000:
        return f"{count:,}"
    return f"{count / 1000:.1f}k" if count < 999_950 else f"{count / 1_000_000:.2f}M"


def money(dollars: float | None) -> str:
    if dollars is None:
        return _("cost unknown")
    return "<$0.01" if 0 < dollars < 0.005 else f"${dollars:,.2f}"


@register.filter
def clock(seconds: float) -> str:
    minutes, second = divmod(max(0, int(seconds)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


@register.simple_tag
def elapsed(start: datetime, end: datetime | None = None) -> SafeString:
    """Without an end, the browser keeps it ticking."""
    if end:
        return format_html('<span class="clock">{}</span>', clock((end - start).total_seconds()))
    so_far = clock((timezone.now() - start).total_seconds())
    return format_html('<span class="clock" data-since="{}">{}</span>', start.timestamp(), so_far)


@register.simple_tag
def countdown(end: datetime) -> SafeString:
    left = clock((end - timezone.now()).total_seconds())
    return format_html(
        '<span class="clock" aria-hidden="true" data-until="{}">{}</span>', end.timestamp(), left
    )
