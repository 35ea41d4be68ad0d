"""How pages and the terminal show a tool's call in one line."""

from typing import NamedTuple


class Label(NamedTuple):
    verb: str
    icon: str  # a symbol in static/icons.svg
    subject: str  # the argument that says most about a call
    compared: tuple[str, str] | None = None  # two arguments that are shown as a diff


def gettext_noop(text: str) -> str:
    """Mark text for translation by the pages. Django's own needs settings, which a runner does not have."""
    return text
