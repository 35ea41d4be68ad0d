"""Splitting a read of rows that may each be huge into batches that fit in memory."""

from collections.abc import Iterable

from django.db import connection

BATCH_BYTES = 2 << 20


def size_sql(columns: Iterable[str]) -> str:
    """The bytes that these text columns hold together."""
    length = 'octet_length("{}")' if connection.vendor == "postgresql" else 'length(CAST("{}" AS BLOB))'
    return " + ".join(f"coalesce({length.format(column)}, 0)" for column in columns)


def batches(sizes: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Keys, from pairs of key and size, in their order. A row larger than a batch is one by itself."""
    found: list[list[int]] = []
    room = -1
    for key, size in sizes:
        if size > room:
            found.append([])
            room = BATCH_BYTES
        found[-1].append(key)
        room -= size
    return found
