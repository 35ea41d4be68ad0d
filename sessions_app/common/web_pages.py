"""Turns a fetched page into Markdown. It is slow on a large one, so run it in a helper process."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from bs4.dammit import UnicodeDammit
from markdownify import MarkdownConverter

NOT_CONTENT = ["script", "style", "noscript", "template", "svg", "iframe", "nav", "title"]


class NotText(Exception):
    """The body is binary."""


def page_as_text(body: bytes, media_type: str, charset: str | None, url: str) -> str:
    """HTML as Markdown with absolute links, and any other text as it is."""
    is_html = media_type in ("text/html", "application/xhtml+xml")
    decoded = UnicodeDammit(body, user_encodings=[charset or "utf-8"], is_html=is_html)
    text = decoded.unicode_markup or ""
    if media_type == "application/pdf" or "\0" in text[:8000]:
        raise NotText
    return _markdown(text, url) if is_html else text


def _markdown(html: str, url: str) -> str:
    page = BeautifulSoup(html, "html.parser")
    title = page.title.get_text(" ", strip=True) if page.title else ""
    for element in page.find_all(NOT_CONTENT):
        element.extract()
    for name, attribute in (("a", "href"), ("img", "src")):
        for element in page.select(f"{name}[{attribute}]"):
            target = str(element.attrs.pop(attribute))
            with suppress(ValueError):
                element[attribute] = "" if target.startswith("data:") else urljoin(url, target)
    converter = MarkdownConverter(heading_style="ATX", bullets="-", escape_underscores=False)
    try:
        text = converter.convert_soup(page)
    except RecursionError:  # markdownify recurses once for each level of nesting
        text = page.get_text("\n")
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    return f"Title: {title}\n\n{text}" if title else text
