"""Answers a page's request with 503 while the database is away, as the API does."""

from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from sessions_app.api.limits import RETRY_AFTER_SECONDS
from sessions_app.store.database import explain_outage, is_outage


class OutagePage(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not is_outage(error):
            return None
        headers = {"Retry-After": str(RETRY_AFTER_SECONDS)}
        return HttpResponse(explain_outage(error), "text/plain; charset=utf-8", status=503, headers=headers)
