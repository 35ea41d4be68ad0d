"""What REST's routes share: who is asking, what they may see, and how answers are paged."""

from typing import Any, cast

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from ninja.security import HttpBearer, SessionAuth
from pydantic import BaseModel, Field

from sessions_app.actions.accounts import find_token
from sessions_app.actions.requests import find_session
from sessions_app.api.limits import request_rate
from sessions_app.api.schemas import Error, Out, Page
from sessions_app.models import Session

ERRORS: dict[Any, Any] = {frozenset({400, 401, 403, 404, 409, 413, 422, 429, 503}): Error}


class Bearer(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        found = find_token(token)
        return _admitted(found.user if found else None)


class Cookie(SessionAuth):
    def __call__(self, request: HttpRequest) -> Any:
        # Without this, a POST with a bad token would be refused for its missing CSRF token.
        if "Authorization" in request.headers or not request.user.is_authenticated:
            return None
        return _admitted(super().__call__(request))


def _admitted(user: User | None) -> User | None:
    if user:
        request_rate.spend(user.pk)
    return user


class Paging(BaseModel):
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, lt=2**53)


def user_of(request: HttpRequest) -> User:
    return cast(Any, request).auth


def own_session(request: HttpRequest, session_id: int) -> Session:
    return find_session(user_of(request).pk, session_id)


def answer(schema: type[Out], row: object, status: int = 200) -> HttpResponse:
    """Straight through pydantic, which is several times faster than ninja's own rendering."""
    return HttpResponse(schema.model_validate(row).model_dump_json(), "application/json", status)


def page(schema: type[Out], rows: QuerySet, paging: Paging) -> HttpResponse:
    items = list(rows[paging.offset : paging.offset + paging.limit])
    return answer(cast(Any, Page)[schema], {"items": items, "count": count_of(rows, paging, len(items))})


def count_of(rows: QuerySet, paging: Paging, on_page: int) -> int:
    is_last = on_page < paging.limit and (on_page or not paging.offset)
    return paging.offset + on_page if is_last else rows.count()
