"""Finds a user's sessions by words, and shows where they occur."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from sessions_app.common.errors import Rejected
from sessions_app.models import Session, SessionType
from sessions_app.models.search_texts import NUMBER_BITS, SearchText
from sessions_app.store.rows import execute

from .engines import matching_ids
from .indexing import index_for
from .search_terms import Phrase, pattern_of, phrase_of

LONGEST_QUERY, MOST_WORDS = 1000, 50
SHOWN_BEFORE, SHOWN_AFTER = 30, 90  # characters


class Excerpt(NamedTuple):
    before: str
    match: str
    after: str


def find(user: User, words: str) -> QuerySet[Session]:
    """The user's main sessions in whose title or messages, children's included, all the words occur."""
    sessions = Session.objects.filter(user=user, type=SessionType.MAIN)
    if not words.strip():
        return sessions
    if not (phrases := _phrases(words)):
        return sessions.none()
    index_for(user.pk)
    selects, parameters = zip(*map(matching_ids, phrases.values()), strict=True)
    sql = " INTERSECT ".join(f"SELECT id >> {NUMBER_BITS} FROM ({select}) AS found" for select in selects)
    return sessions.filter(pk__in=RawSQL(sql, parameters))


def excerpts(sessions: Iterable[Session], words: str) -> dict[int, Excerpt]:
    """By session id, the text around the longest of the words, for sessions that `find` gave."""
    if not (phrases := _phrases(words)) or not (titles := {each.pk: each.title for each in sessions}):
        return {}
    word = max(phrases, key=len)
    select, parameter = matching_ids(phrases[word])
    firsts = execute(
        f"SELECT min(id) FROM ({select}) AS found WHERE id BETWEEN %s AND %s"
        f" AND id >> {NUMBER_BITS} IN ({', '.join(map(str, titles))}) GROUP BY id >> {NUMBER_BITS}",
        [parameter, min(titles) << NUMBER_BITS, (max(titles) + 1) << NUMBER_BITS],
    )
    pattern = re.compile(pattern_of(word), re.IGNORECASE)
    pieces = SearchText.objects.filter(pk__in=[pk for (pk,) in firsts]).values_list("main_id", "text")
    # The title is shown beside the excerpt anyway.
    return {pk: _excerpt(text.removeprefix(titles[pk] + "\n"), pattern) for pk, text in pieces}


def _phrases(words: str) -> dict[str, Phrase]:
    if len(words) > LONGEST_QUERY or len(words.split()) > MOST_WORDS:
        raise Rejected(f"A search may have at most {MOST_WORDS} words and {LONGEST_QUERY:,} characters.")
    return {word: phrase for word in words.split() if (phrase := phrase_of(word))}


def _excerpt(text: str, pattern: re.Pattern[str]) -> Excerpt:
    start, end = found.span() if (found := pattern.search(text)) else (0, 0)
    before = "…" * (start > SHOWN_BEFORE) + text[max(0, start - SHOWN_BEFORE) : start]
    after = text[end : end + SHOWN_AFTER] + "…" * (end + SHOWN_AFTER < len(text))
    return Excerpt(*(re.sub(r"\s+", " ", part) for part in (before, text[start:end], after)))
