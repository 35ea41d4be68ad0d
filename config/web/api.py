"""REST, under /api/v1, with its OpenAPI page at /api/v1/docs."""

import functools
import logging
from collections.abc import Callable
from typing import Any, cast

from django.conf import settings
from django.core.exceptions import BadRequest, DisallowedHost, RequestDataTooBig, SuspiciousOperation
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.http.multipartparser import MultiPartParserError
from django.urls import URLPattern
from django.views import defaults
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationError
from ninja.parser import Parser

from sessions_app.api import paths, processes, publishing, sessions, webhooks, workspaces
from sessions_app.api.common import Bearer, Cookie
from sessions_app.api.limits import RETRY_AFTER_SECONDS, too_large
from sessions_app.common.errors import SERVER_FAULT_DETAIL, Rejected
from sessions_app.common.json_input import describe, parse_json
from sessions_app.pages.own_messages import in_readers_language
from sessions_app.store.database import explain_outage, is_outage
from subagents_app import api as subagents

logger = logging.getLogger(__name__)


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return parse_json(request.body)


class Api(NinjaAPI):
    @property
    def urls(self) -> Any:
        patterns, *names = super().urls
        for pattern in cast(list[URLPattern], patterns):
            pattern.callback = _with_json_errors(pattern.callback)
        return patterns, *names


def _with_json_errors(view: Callable[..., Any]) -> Callable[..., HttpResponse]:
    """For the two errors that ninja gives without asking its exception handlers."""

    @functools.wraps(view)
    def wrapped(request: HttpRequest, **arguments: Any) -> HttpResponse:
        try:
            response = view(request, **arguments)
        except Http404:
            return no_such_route(request, "")
        if response.status_code != 405:
            return response
        allowed = ", ".join(sorted(response["Allow"].split(", ")))
        return refusal(405, f"This route takes only {allowed}.", Allow=allowed)

    return csrf_exempt(wrapped)  # Cookie makes that check


api = Api(
    docs=Swagger(settings={"validatorUrl": None}),  # or the page would call swagger.io
    title="Retinue",
    version="1",
    auth=[Bearer(), Cookie()],
    parser=StrictParser(),
    urls_namespace="api",
)
api.add_router("", sessions.router)
api.add_router("", workspaces.router)
api.add_router("", paths.router)
api.add_router("", processes.router)
api.add_router("", publishing.router)
api.add_router("", webhooks.router)
api.add_router("", subagents.router)


def refusal(status: int, detail: str, **headers: str) -> HttpResponse:
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    elif status in (429, 503):
        headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    return JsonResponse({"detail": in_readers_language(detail)}, status=status, headers=headers)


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
    return refusal(413, too_large("request", settings.MAX_REQUEST_BYTES))


@api.exception_handler(Exception)
def failed(request: HttpRequest, error: Exception) -> HttpResponse:
    if isinstance(error, BadRequest | SuspiciousOperation | MultiPartParserError):
        return refusal(400, f"The request is malformed: {error}")
    if is_outage(error):
        return refusal(503, explain_outage(error))
    logger.error("%s %s failed.", request.method, request.path, exc_info=error)
    return refusal(500, SERVER_FAULT_DETAIL)


def no_such_route(request: HttpRequest, rest: str) -> HttpResponse:
    return refusal(404, "No such object or route. The routes are listed at /api/v1/docs.")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """For what is refused before it reaches a route."""
    if not request.path.startswith("/api/"):
        return defaults.bad_request(request, exception)
    if isinstance(exception, DisallowedHost):
        return refusal(400, "The server does not answer to this host name. Its operator can set RETINUE_URL.")
    return refusal(400, "The request is malformed.")
