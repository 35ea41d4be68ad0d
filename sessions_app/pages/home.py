"""The page that starts a session."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from sessions_app.models import Mode, Session, SessionType

from .common import signed_in, user_of
from .session_settings import usable_models

RECENT_SESSIONS = 40  # whose folders are suggested


@signed_in
def home(request: HttpRequest) -> HttpResponse:
    models = usable_models()
    if not models and user_of(request).is_staff:
        return redirect("setup")
    named = Session.objects.filter(user=user_of(request), type=SessionType.MAIN, owns_workspace=False)
    recent = dict.fromkeys(named.order_by("-id").values_list("execution_mode", "workspace")[:RECENT_SESSIONS])
    folders = {mode: [path for where, path in recent if where == mode] for mode in Mode.values}
    return render(request, "home.html", {"models": models, "folders": folders})
