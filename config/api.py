"""REST, under /api/v1, with its OpenAPI page at /api/v1/docs."""

from typing import Any

from django import db
from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.parser import Parser

from sessions_app.api import sessions, workspaces
from sessions_app.api.common import Bearer, Cookie
from sessions_app.errors import Rejected
from sessions_app.inbound import describe, parse_json
from sessions_app.store.database import explain_outage, is_outage
from subagents_app import api as subagents


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return parse_json(request.body)


api = NinjaAPI(
    title="Retinue", version="1", auth=[Bearer(), Cookie()], parser=StrictParser(), urls_namespace="api"
)
api.add_router("", sessions.router)
api.add_router("", workspaces.router)
api.add_router("", subagents.router)


def refusal(status: int, detail: str) -> HttpResponse:
    return JsonResponse({"detail": detail}, status=status)


@api.exception_handler(Rejected)
def rejected(request: HttpRequest, error: Rejected) -> HttpResponse:
    return refusal(error.status, str(error))


@api.exception_handler(ValidationError)
def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    return refusal(422, describe([fault | {"loc": fault["loc"][-1:]} for fault in error.errors]))


@api.exception_handler(HttpError)
def refused(request: HttpRequest, error: HttpError) -> HttpResponse:
    if isinstance(error.__cause__, Rejected):  # ninja wraps what a parser raises
        return rejected(request, error.__cause__)
    if error.status_code == 401:
        return refusal(401, "Send a valid API token, as `Authorization: Bearer TOKEN`.")
    return refusal(error.status_code, error.message)


@api.exception_handler(RequestDataTooBig)
def too_big(request: HttpRequest, error: RequestDataTooBig) -> HttpResponse:
    return refusal(413, f"A request may have at most {settings.MAX_REQUEST_BYTES >> 20} MiB.")


@api.exception_handler(db.Error)
def unavailable(request: HttpRequest, error: db.Error) -> HttpResponse:
    if not is_outage(error):
        raise error
    return refusal(503, explain_outage(error))


def no_such_route(request: HttpRequest, rest: str) -> HttpResponse:
    return refusal(404, "No such object or route. The routes are listed at /api/v1/docs.")
