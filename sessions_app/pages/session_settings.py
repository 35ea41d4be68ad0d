"""The dialog that changes a session as it goes, and the buttons that change it and go on."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext
from django.views.decorators.http import require_POST

from sessions_app.actions import requests
from sessions_app.actions.planned_work import carry_out_plan
from sessions_app.actions.settings import change_settings
from sessions_app.common.strings import to_json
from sessions_app.models import Mode, Permission, Phase
from sessions_app.resources import catalog
from sessions_app.tooling.grants import describe_allowance

from .common import own_session, signed_in, user_of


def usable_models() -> list[str]:
    return [model for model in catalog.model_choices() if catalog.is_configured(model)]


@signed_in
def settings_dialog(request: HttpRequest, session_id: int) -> HttpResponse:
    session = own_session(request, session_id)
    grants = [(to_json(grant), describe_allowance([], grant, gettext)) for grant in session.grants]
    models = list(dict.fromkeys([session.model, *usable_models()]))
    may_be_full = user_of(request).is_staff or session.execution_mode == Mode.LOCAL
    levels = [level for level in Permission.values if may_be_full or level != Permission.FULL]
    context = {"session": session, "models": models, "grants": grants, "levels": levels}
    return render(request, "session/settings.html", context)


@signed_in
@require_POST
def carry_out(request: HttpRequest, session_id: int) -> HttpResponse:
    carry_out_plan(user_of(request), own_session(request, session_id))
    return HttpResponse(status=204)


@signed_in
@require_POST
def switch_model(request: HttpRequest, session_id: int) -> HttpResponse:
    """Change the model, and retry the session if it had failed."""
    model = request.POST.get("model", "")
    session = change_settings(user_of(request), own_session(request, session_id), model=model)
    if session.phase == Phase.FAILED:
        requests.retry(session)
    return HttpResponse(status=204)
