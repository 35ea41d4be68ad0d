"""How tokens and phrases are written for SQLite's FTS5 and for PostgreSQL. A token holds no quote."""

from django.db import connection

from .search_terms import Phrase


def stored_form(tokens: list[str]) -> str:
    if connection.vendor == "postgresql":
        return " ".join(f"'{token}':{position}" for position, token in enumerate(tokens, 1))
    return " ".join(tokens)


def matching_ids(phrase: Phrase) -> tuple[str, str]:
    """SQL that selects the `id` of each SearchText with the phrase, and its one parameter."""
    if connection.vendor == "postgresql":
        query = " <-> ".join(f"'{token}'" for token in phrase.tokens) + ":*" * phrase.ends_in_prefix
        return "SELECT id FROM sessions_app_searchtext WHERE tokens @@ %s::tsquery", query
    query = f'"{" ".join(phrase.tokens)}"' + " *" * phrase.ends_in_prefix
    return "SELECT rowid AS id FROM search_index WHERE search_index MATCH %s", query
