"""Signing in, by password or by a one-time link."""

import shlex
import sysconfig
import time
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView, redirect_to_login
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from sessions_app.actions.accounts import find_link, redeem_link

from .throttle import THROTTLED, Attempt, remember_browser

LINK_USED_AT = "link_used_at"


class SignInForm(AuthenticationForm):
    def clean(self) -> dict[str, Any]:
        if self.errors or self.request is None:
            return self.cleaned_data
        Attempt.at_sign_in(self.request, self.cleaned_data["username"]).check(super().clean)
        return self.cleaned_data

    def get_invalid_login_error(self) -> ValidationError:
        return ValidationError(_("The name or the password is wrong."))


class SignIn(LoginView):
    form_class = SignInForm
    template_name = "account/sign_in.html"

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(**context, **_other_ways())

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        return remember_browser(super().form_valid(form), form.get_user().get_username())

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_invalid(form)
        if form.has_error("__all__", THROTTLED):
            response.status_code = 429
        return response


@never_cache
@require_http_methods(["GET", "POST"])
def open_link(request: HttpRequest, secret: str) -> HttpResponse:
    link = find_link(secret)
    if link and link.needs_click and request.method == "GET":
        return render(request, "account/open_link.html", {"name": link.user.get_username()})
    if not (user := redeem_link(secret)):
        return refuse_sign_in(request, _("This link has expired or was already used."))
    response = signed_in_as(request, user, request.GET.get("next", ""))
    request.session[LINK_USED_AT] = time.time()
    return response


def admin_sign_in(request: HttpRequest) -> HttpResponse:
    """Take the place of the admin's own form, which has no throttle and would ask a member for ever."""
    if request.user.is_authenticated and not request.user.is_staff:
        return render(request, "403.html", status=403)
    return redirect_to_login(request.GET.get("next", "/admin/"))


def signed_in_as(request: HttpRequest, user: User, next_page: str) -> HttpResponse:
    """Sign the browser in, and send it to `next_page` if that is on this site."""
    login(request, user)
    target = next_page if url_has_allowed_host_and_scheme(next_page, allowed_hosts=None) else "/"
    return remember_browser(HttpResponseRedirect(target), user.get_username())


def refuse_sign_in(request: HttpRequest, problem: str, **context: str) -> HttpResponse:
    return render(request, "account/sign_in.html", {"problem": problem} | context | _other_ways(), status=403)


def absolute_url(request: HttpRequest, path: str) -> str:
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def _other_ways() -> dict[str, str]:
    """What the page offers beside a password. Only a server that others cannot reach shows its paths."""
    program = shlex.quote(str(Path(sysconfig.get_path("scripts"), "retinue")))
    home = "" if settings.HAS_USUAL_HOME else f"RETINUE_HOME={shlex.quote(str(settings.HOME))} "
    return {
        "provider": settings.OIDC.name if settings.OIDC else "",
        "link_command": f"{home}{program} link USER" if settings.IS_PRIVATE else "",
    }
