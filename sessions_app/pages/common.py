"""What the pages' views share."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse

from sessions_app.actions.requests import find_session
from sessions_app.common.errors import NotFound, Rejected
from sessions_app.models import Session

from .own_messages import in_readers_language

View = Callable[..., HttpResponse]
LARGEST_NUMBER = 2**31 - 1


def signed_in(view: View) -> View:
    """Let only a signed-in user reach the view, and answer an action's refusal as REST does.

    A stranger is sent to the sign-in page. A script gets 401, so that it takes no page for a fragment.
    """

    @wraps(view)
    def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
        if not request.user.is_authenticated:
            scripted = "X-Requested-With" in request.headers
            return HttpResponse(status=401) if scripted else redirect_to_login(request.get_full_path())
        try:
            response = view(request, **arguments)
        except Rejected as error:
            response = JsonResponse({"detail": in_readers_language(str(error))}, status=error.status)
        response["Cache-Control"] = "no-store"
        return response

    return guarded


def user_of(request: HttpRequest) -> User:
    return cast(User, request.user)


def own_session(request: HttpRequest, session_id: int) -> Session:
    try:
        return find_session(user_of(request).pk, session_id)
    except NotFound:
        raise Http404 from None


def number(request: HttpRequest, name: str, default: int = 0) -> int:
    """A count from the query string."""
    text = request.GET.get(name, "")
    return min(int(text[:12]), LARGEST_NUMBER) if text.isdecimal() else default


def plain_text(text: str) -> HttpResponse:
    return HttpResponse(text, "text/plain; charset=utf-8")
