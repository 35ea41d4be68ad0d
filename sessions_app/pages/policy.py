"""The content security policy. Nothing that Retinue serves may make a browser fetch from elsewhere."""

from collections.abc import Callable
from typing import Any

from asgiref.sync import iscoroutinefunction
from django.http import HttpRequest, HttpResponse
from django.utils.decorators import sync_and_async_middleware

STRICT = "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
# django-unfold's Alpine evaluates attributes, and it and Swagger UI use inline code and data: images.
LOOSE = (
    f"{STRICT}; script-src 'self' 'unsafe-inline' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; font-src 'self' data:"
)
LOOSE_PATHS = ("/admin/", "/api/v1/docs")


@sync_and_async_middleware
def content_security_policy(get_response: Callable[[HttpRequest], Any]) -> Callable[[HttpRequest], Any]:
    def secure(request: HttpRequest, response: HttpResponse) -> HttpResponse:
        response["Content-Security-Policy"] = LOOSE if request.path.startswith(LOOSE_PATHS) else STRICT
        return response

    async def asynchronous(request: HttpRequest) -> HttpResponse:
        return secure(request, await get_response(request))

    if iscoroutinefunction(get_response):
        return asynchronous
    return lambda request: secure(request, get_response(request))
