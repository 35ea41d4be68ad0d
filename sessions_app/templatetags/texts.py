"""Filters that show text from models, commands and files."""

import re
from typing import Any

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from sessions_app.models.accounts import digest_of
from sessions_app.pages import markdown
from sessions_app.pages.highlighting import diff_lines

register = template.Library()
register.filter("markdown", markdown.render)
register.filter("with_controls", markdown.with_controls)

# Controls, and the characters that have no width or that reorder their neighbours.
_INVISIBLE = re.compile(
    "[\0-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)


@register.filter
def exact(text: Any) -> SafeString:
    """Spells out whatever could make a command or a diff look other than it is."""
    return mark_safe(_INVISIBLE.sub(lambda found: f"<mark>U+{ord(found[0]):04X}</mark>", escape(text)))


@register.inclusion_tag("parts/diff.html")
def diff(text: str, whole_at: str) -> dict[str, Any]:
    lines, is_cut = diff_lines(text)
    # A template loop would take ten times as long.
    rows = "".join(
        f'<tr class="{kind}"><td>{old}</td><td>{new}</td><td>{exact(line)}</td></tr>'
        for kind, old, new, line in lines
    )
    return {"rows": mark_safe(rows), "whole_at": whole_at if is_cut else ""}


@register.simple_tag
def counts(added: int, deleted: int) -> SafeString:
    return format_html('<span class="counts"><ins>+{}</ins> <del>−{}</del></span>', added, deleted)


@register.filter
def first_characters(text: str, count: int) -> str:
    return text[:count]


@register.filter
def fingerprint(text: str) -> str:
    """Stands for any text in an element's id."""
    return digest_of(text)[:16]
