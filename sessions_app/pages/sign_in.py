"""Signing in, by password or by a one-time link."""

import time
from typing import Any

from django.contrib.auth import login
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, redirect_to_login
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET
from redis import RedisError

from sessions_app.actions.accounts import redeem_link

from .throttle import Attempt, remember_browser

LINK_USED_AT = "link_used_at"


class SignInForm(AuthenticationForm):
    def clean(self) -> dict[str, Any]:
        if self.errors or self.request is None:
            return self.cleaned_data
        attempt = Attempt(self.request, self.cleaned_data["username"])
        try:
            if not attempt.is_allowed():
                advice = _("Too many attempts. Try again in 15 minutes, or use a sign-in link.")
                raise ValidationError(advice, "throttled")
            super().clean()
            attempt.succeeded()
        except RedisError:
            raise ValidationError(_("The server is not ready. Try again in a moment.")) from None
        return self.cleaned_data

    def get_invalid_login_error(self) -> ValidationError:
        return ValidationError(_("The name or the password is wrong."))


class SignIn(LoginView):
    form_class = SignInForm
    template_name = "account/sign_in.html"

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        return remember_browser(super().form_valid(form), form.get_user().get_username())

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_invalid(form)
        if form.has_error("__all__", "throttled"):
            response.status_code = 429
        return response


@never_cache
@require_GET
def open_link(request: HttpRequest, secret: str) -> HttpResponse:
    user = redeem_link(secret)
    if user is None:
        return render(request, "account/sign_in.html", {"link_is_spent": True}, status=403)
    login(request, user)
    request.session[LINK_USED_AT] = time.time()
    target = request.GET.get("next", "")
    if not url_has_allowed_host_and_scheme(target, allowed_hosts=None):
        target = "/"
    return remember_browser(HttpResponseRedirect(target), user.get_username())


def admin_sign_in(request: HttpRequest) -> HttpResponse:
    """Stands in for the admin's own form, which has no throttle."""
    return redirect_to_login(request.GET.get("next", "/admin/"))
