"""Markdown from a model as safe HTML, at a cost that the text cannot raise past a bound."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import nh3
from django.template.loader import render_to_string
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token

from .cjk_emphasis import delimiters_beside_cjk
from .highlighting import highlight

LONGEST = 60_000  # characters; callers cut the rest, and link to it
MOST_MARKS = 12_000  # the parser's time goes by punctuation and lines, not by length
MOST_BRACKETS_IN_A_BLOCK = 200  # each is tried as a link against all that follows
MOST_CELLS = 10_000
_MARKS = re.compile(r"[\n\[*_`<>|~&\\!]")
_FENCE = re.compile(r"^ {0,3}(`{3,40}|~{3,40})([^`\n]{0,100})$", re.MULTILINE)
_LINE_END = re.compile(r"\r\n?|\n")
_cleaner = nh3.Cleaner(
    tags={
        *("p", "br", "hr", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "ul", "ol", "li", "a"),
        *("em", "strong", "s", "code", "pre", "span", "table", "thead", "tbody", "tr", "th", "td"),
    },
    attributes={"a": {"href"}, "ol": {"start"}, "span": {"class"}, "th": {"align"}, "td": {"align"}},
    set_tag_attribute_values={"a": {"target": "_blank"}},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
    link_rel="noopener noreferrer nofollow",
)


class Streamed(NamedTuple):
    settled_text: str  # the blocks that no later text can change, which need not be sent again
    settled: SafeString
    rest: SafeString


@lru_cache(maxsize=128)
def render(text: str) -> SafeString:
    tokens = _parse(text)
    return _plain(text) if tokens is None else _html(tokens)


def render_streamed(text: str) -> Streamed:
    """Text that is still growing. What comes next can join its last two blocks, but no earlier one."""
    tokens = _parse(text)
    if tokens is None:
        return Streamed("", SafeString(), _plain(text))
    starts = [(index, token.map[0]) for index, token in enumerate(tokens) if token.level == 0 and token.map]
    index, line = starts[-2] if len(starts) > 2 else (0, 0)
    line_starts = [0, *(end.end() for end in _LINE_END.finditer(text))]
    return Streamed(text[: line_starts[line]], _html(tokens[:index]), _html(tokens[index:]))


def with_controls(html: SafeString) -> SafeString:
    """Give rendered code blocks a Copy button, and let the keyboard scroll them and tables.

    The replacements cannot hit the text, in which every `<` has been escaped.
    """
    button = render_to_string("parts/copy_button.html").strip() if "<pre>" in html else ""
    return mark_safe(
        html.replace("<pre><code>", '<pre><code tabindex="0">')
        .replace("</code></pre>", f"</code>{button}</pre>")
        .replace("<table>", '<table tabindex="0">')
    )


def open_fence(text: str) -> str:
    """The line that began a code block which `text` leaves open, for whatever continues it."""
    opening = ""
    for fence in _FENCE.finditer(text):
        if not opening:
            opening = fence[0].strip()
        elif (
            not fence[2].strip()
            and opening.startswith(fence[1][:3])
            and not opening.startswith(fence[1] + fence[1][0])
        ):
            opening = ""
    return f"{opening}\n" if opening else ""


def _parse(text: str) -> list[Token] | None:
    """None for text that would take too long."""
    if len(_MARKS.findall(text)) > MOST_MARKS or _most_cells(text) > MOST_CELLS:
        return None
    return _parser().parse(text)


def _most_cells(text: str) -> int:
    """A table fills each row up to the width of its head, so a short text can make a vast one."""
    cells = width = 0
    for line in _LINE_END.split(text):
        is_rule = "-" in line and not line.strip("-|:> \t")
        width = max(width, line.count("|") if is_rule else 0) if line.strip() else 0
        cells += width
    return cells


def _html(tokens: Sequence[Token]) -> SafeString:
    return mark_safe(_cleaner.clean(_parser().renderer.render(tokens, _parser().options, {})))


def _plain(text: str) -> SafeString:
    return format_html("<pre>{}</pre>", text)


@cache
def _parser() -> MarkdownIt:
    options = {
        "html": False,
        "breaks": True,
        "highlight": lambda code, language, _: highlight(code, language),
    }
    # One long link definition, used many times, would multiply the page's size.
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"]).disable("reference")
    parser.core.ruler.before("inline", "brackets", _disarm_brackets)
    parser.inline.ruler.before("strikethrough", "cjk", delimiters_beside_cjk)
    parser.add_render_rule("image", _image_as_link)
    for cell in ("th_open", "td_open"):
        parser.add_render_rule(cell, _aligned_cell)
    return parser


def _disarm_brackets(state: Any) -> None:
    for token in state.tokens:
        if token.type == "inline" and token.content.count("[") > MOST_BRACKETS_IN_A_BLOCK:
            token.type = "text"


def _image_as_link(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """An image's address can carry a secret away, so nothing is fetched until the reader asks."""
    address = str(tokens[index].attrs["src"])
    return f'<a href="{escape(address)}">{escape(tokens[index].content or address)}</a>'


def _aligned_cell(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """The content security policy allows no `style` attribute."""
    side = str(tokens[index].attrs.get("style", "left")).removeprefix("text-align:")
    return f'<{tokens[index].tag} align="{side}">'
