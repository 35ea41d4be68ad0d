"""Keeps the admin in one language."""

from django.http import HttpRequest
from django.middleware.locale import LocaleMiddleware
from django.utils import translation


class EnglishAdminMiddleware(LocaleMiddleware):
    """Uses the browser's language but in the admin, of whose words only Django's own are translated."""

    def process_request(self, request: HttpRequest) -> None:
        super().process_request(request)
        if request.path.startswith("/admin/") and request.path != "/admin/login/":
            translation.activate("en")
            request.LANGUAGE_CODE = "en"
