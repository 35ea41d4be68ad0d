"""Translates the refusals, errors and warnings that Retinue writes, at the moment when they are shown.

Most are written by a worker or a runner, which has no reader and so no language, and are stored in English.
A language's `own_messages.json` maps each sentence, with `{}` where a value goes, to its translation, in
which the values are `{0}`, `{1}` and so on. Text that is not listed, such as a provider's, stays as it is.
"""

import json
from functools import cache
from pathlib import Path

from django.utils.translation import get_language, to_locale

LOCALES = Path(__file__).parents[1] / "locale"
DEEPEST = 3  # messages quoted within messages


def in_readers_language(text: str, depth: int = 0) -> str:
    """Translate one of Retinue's own messages into the active language."""
    if depth < DEEPEST:
        for parts, translation in _catalog(get_language()):
            if (values := _values(text, parts)) is not None:
                return translation.format(*(in_readers_language(value, depth + 1) for value in values))
    return text


@cache
def _catalog(language: str) -> list[tuple[list[str], str]]:
    """Each sentence's fixed parts with its translation. The longest, and so the most specific, come first."""
    path = LOCALES / to_locale(language) / "own_messages.json"
    entries: dict[str, str] = json.loads(path.read_bytes()) if path.exists() else {}
    return [(key.split("{}"), entries[key]) for key in sorted(entries, key=len, reverse=True)]


def _values(text: str, parts: list[str]) -> list[str] | None:
    """What stands between the fixed parts, or None if the text is another sentence."""
    if len(parts) == 1:
        return [] if text == parts[0] else None
    first, *middle, last = parts
    if not text.startswith(first) or not text[len(first) :].endswith(last):
        return None
    rest, values = text[len(first) : len(text) - len(last)], []
    for part in middle:
        if (end := rest.find(part)) < 0:
            return None
        values.append(rest[:end])
        rest = rest[end + len(part) :]
    return [*values, rest]
