"""Reads and writes many rows in one statement.

The ORM spends more on building a query than the database does on running it, and every round needs
several. Here each statement is built once, and its rows travel as one JSON parameter.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import count
from typing import Any, TypeVar

import orjson
from django.db import connection, models

from sessions_app.common.strings import Json, storable, to_json
from sessions_app.models.fields import JsonText, Text

T = TypeVar("T")
Convert = Callable[[Any], Any]
STATEMENTS_KEPT = 256  # a group of writes may change any mix of columns, so there is no end to them


def execute(sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall() if cursor.description else []


def in_pages(rows: models.QuerySet[Any, T], size: int) -> Iterator[T]:
    """Read an ordered query a page at a time, for a caller that may stop early.

    `QuerySet.iterator` would use a PostgreSQL cursor, whose loss Django does not raise as a database error.
    """
    for start in count(0, size):
        yield from (page := list(rows[start : start + size]))
        if len(page) < size:
            return


@lru_cache(64)  # the rows of one transaction share their times
def _timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(" ")[:-6]


def _aware(moment: datetime) -> datetime:
    return moment.replace(tzinfo=UTC)


class Table:
    def __init__(self, model: type[models.Model]) -> None:
        self.model, self.name = model, model._meta.db_table
        self.postgres = connection.vendor == "postgresql"
        fields = model._meta.concrete_fields
        self.columns = tuple(field.attname for field in fields)
        self.json_columns = frozenset(field.attname for field in fields if isinstance(field, JsonText))
        self.readers: dict[str, Convert] = dict.fromkeys(self.json_columns, orjson.loads)
        self.writers: dict[str, Convert] = dict.fromkeys(self.json_columns, to_json)
        self._default_makers = {
            f.attname: f.default for f in fields if f.has_default() and callable(f.default)
        }
        self._defaults = {field.attname: field.get_default() for field in fields}
        for field in fields:
            if isinstance(field, Text):
                self.writers[field.attname] = storable
            elif isinstance(field, models.DateTimeField):
                self.writers[field.attname] = _timestamp
                if not self.postgres:
                    self.readers[field.attname] = _aware

    def new(self, **given: Any) -> Any:
        """Make a row as the model's constructor would, at a fraction of the cost."""
        fields = self._defaults | given
        if len(fields) > len(self.columns):
            raise TypeError(f"{self.name} has no column {min(given.keys() - self.columns)}.")
        for name, make in self._default_makers.items():
            if name not in given:
                fields[name] = make()
        return self._row_of(fields)

    def _row_of(self, fields: Json | Iterable[tuple[str, Any]]) -> Any:
        row = self.model.__new__(self.model)
        row._state = models.base.ModelState()
        row.__dict__.update(fields)
        return row

    def select(
        self, column: str, values: Iterable[int], more: str = "", without: Collection[str] = ()
    ) -> list[Any]:
        """Rows whose `column` is among `values`. The columns `without` are deferred."""
        columns = tuple(name for name in self.columns if name not in without)
        if self.postgres:
            among, parameter = "= ANY(%s::bigint[])", "{" + ",".join(map(str, values)) + "}"
        else:
            among, parameter = "IN (SELECT value FROM json_each(%s))", to_json(list(values))
        sql = f"SELECT {_listed(columns)} FROM {self.name} WHERE {column} {among} {more}"
        readers = [(name, read) for name, read in self.readers.items() if name in columns]
        found = []
        for record in execute(sql, [parameter]):
            row = self._row_of(zip(columns, record, strict=True))
            row._state.adding, row._state.db = False, "default"
            fields = row.__dict__
            for name, read in readers:
                if fields[name] is not None:
                    fields[name] = read(fields[name])
            found.append(row)
        return found

    def insert(self, rows: Sequence[models.Model]) -> None:
        columns = self.columns[1:]
        sql = f"INSERT INTO {self.name} ({_listed(columns)}) {_source(self, columns)} RETURNING id"
        # Ids are given out in the order of the rows, but may be returned in any.
        for row, (pk,) in zip(rows, sorted(execute(sql, [self._payload(rows, columns)])), strict=True):
            row.pk = pk
            row._state.adding, row._state.db = False, "default"

    def update(self, rows: Sequence[models.Model], changed: Collection[str]) -> None:
        columns = ("id", *sorted(changed))
        assignments = ", ".join(f'"{name}" = given."{name}"' for name in columns[1:])
        source = f"({_source(self, columns)}) AS given"
        sql = f"UPDATE {self.name} SET {assignments} FROM {source} WHERE {self.name}.id = given.id"
        execute(sql, [self._payload(rows, columns)])

    def _payload(self, rows: Sequence[models.Model], columns: tuple[str, ...]) -> str:
        writers = [(name, write) for name, write in self.writers.items() if name in columns]
        records = []
        for row in rows:
            fields = row.__dict__
            record = {name: fields[name] for name in columns}
            for name, write in writers:
                if record[name] is not None:
                    record[name] = write(record[name])
            records.append(record if self.postgres else tuple(record.values()))
        return to_json(records)


@cache
def table(model: type[models.Model]) -> Table:
    return Table(model)


@lru_cache(STATEMENTS_KEPT)
def _listed(columns: tuple[str, ...]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


@lru_cache(STATEMENTS_KEPT)
def _source(of: Table, columns: tuple[str, ...]) -> str:
    if of.postgres:
        return f"SELECT {_listed(columns)} FROM json_populate_recordset(NULL::{of.name}, %s::json)"
    picks = ", ".join(f"json_extract(value, '$[{n}]') AS \"{name}\"" for n, name in enumerate(columns))
    return f"SELECT {picks} FROM json_each(%s)"
