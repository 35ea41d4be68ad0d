"""Pages of rows that may each be huge, which are sent as they are read."""

from collections.abc import AsyncIterator
from functools import cache
from typing import Any, cast

from channels.db import database_sync_to_async
from django.db.models import Model, QuerySet
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from pydantic import TypeAdapter

from sessions_app.api.schemas import Out
from sessions_app.models.fields import JsonText, Text
from sessions_app.store.rows import table
from sessions_app.store.sizes import batches, size_sql

from .common import Paging, count_of

START, END = b'{"items":[', b'],"count":%d}'


def bulky_page(schema: type[Out], rows: QuerySet, paging: Paging) -> HttpResponseBase:
    """Like `page`, in bounded memory. `schema` sees the rows' annotations and undeferred columns."""
    model: type[Model] = rows.model
    deferred = rows.query.deferred_loading[0]
    sized = rows.extra(select={"bytes": _size_of(schema, model)}).values(
        "pk", "bytes", *rows.query.annotations
    )
    annotations = {row.pop("pk"): row for row in sized[paging.offset : paging.offset + paging.limit]}
    sizes = [(pk, row.pop("bytes")) for pk, row in annotations.items()]
    end = END % count_of(rows, paging, len(sizes))

    def render(ids: list[int]) -> bytes:
        found = {row.pk: row for row in table(model).select("id", ids, without=deferred)}
        for pk, row in found.items():
            vars(row).update(annotations[pk])
        items = _list_of(schema).validate_python([found[pk] for pk in ids if pk in found])
        return _list_of(schema).dump_json(items)[1:-1]

    async def stream() -> AsyncIterator[bytes]:
        yield START
        comma = b""
        for ids in parts:
            if items := await database_sync_to_async(render, thread_sensitive=False)(ids):
                yield comma + items
                comma = b","
        yield end

    parts = batches(sizes)
    if len(parts) > 1:
        return StreamingHttpResponse(stream(), "application/json")
    return HttpResponse(b"".join([START, *map(render, parts), end]), "application/json")


def _size_of(schema: type[Out], model: type[Model]) -> str:
    shown = [field for field in model._meta.concrete_fields if field.name in schema.model_fields]
    return size_sql(field.attname for field in shown if isinstance(field, Text | JsonText))


@cache
def _list_of(schema: type[Out]) -> TypeAdapter[list[Out]]:
    return TypeAdapter(cast(Any, list)[schema])
