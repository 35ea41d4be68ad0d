"""The page that starts a session, and the sidebar's list of them."""

from typing import Any

from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from sessions_app.common.strings import storable
from sessions_app.models import Approval, Mode, Session, SessionType
from sessions_app.resources import catalog

from .common import number, signed_in, user_of

LISTED = 40
MOST_LISTED = 2000


@signed_in
def home(request: HttpRequest) -> HttpResponse:
    models = [model for model in catalog.model_choices() if catalog.is_configured(model)]
    if not models and user_of(request).is_staff:
        return redirect("setup")
    named = Session.objects.filter(user=user_of(request), type=SessionType.MAIN, owns_workspace=False)
    recent = dict.fromkeys(named.order_by("-id").values_list("execution_mode", "workspace")[:LISTED])
    folders = {mode: [path for where, path in recent if where == mode] for mode in Mode.values}
    return render(request, "home.html", {"models": models, "folders": folders})


@signed_in
def sidebar(request: HttpRequest) -> HttpResponse:
    limit = min(number(request, "limit", LISTED), MOST_LISTED)
    listed = session_list(request, number(request, "current"), request.GET.get("q", "")[:200].strip(), limit)
    return render(request, "parts/session_list.html", listed)


def session_list(request: HttpRequest, current: int, search: str = "", limit: int = LISTED) -> dict[str, Any]:
    own = Session.objects.filter(user=user_of(request), type=SessionType.MAIN)
    for word in storable(search).split():
        own = own.filter(title__icontains=word)
    asked = Approval.objects.filter(root=OuterRef("pk"), state=Approval.State.OPEN)
    sessions = list(
        own.annotate(is_asking=Exists(asked))
        .order_by("-id")
        .values("id", "title", "phase", "waiting_for", "is_asking")[: limit + 1]
    )
    more = limit + 2 * LISTED if len(sessions) > limit and limit < MOST_LISTED else 0
    return {"sessions": sessions[:limit], "more": more, "current": current, "search": search}
