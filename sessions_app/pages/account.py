"""A user's own settings: API tokens and password."""

import time

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from sessions_app.actions.accounts import issue_token
from sessions_app.common.titles import clean_title
from sessions_app.models import ApiToken

from .common import signed_in, user_of
from .sign_in import LINK_USED_AT
from .throttle import THROTTLED, Attempt

TOKEN_NAME_LENGTH = 100
RESET_SECONDS = 15 * 60


class ThrottledPasswordForm(PasswordChangeForm):
    """Keeps someone who finds a browser signed in from guessing its user's password."""

    def clean_old_password(self) -> str:
        Attempt.at_password_change(self.user.pk).check(super().clean_old_password)
        return self.cleaned_data["old_password"]


@signed_in
def tokens(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    own = ApiToken.objects.filter(user=user).order_by("-id")
    if request.method != "POST":
        return render(request, "account/tokens.html", {"tokens": own})
    secret = issue_token(user, clean_title(request.POST.get("name", ""), TOKEN_NAME_LENGTH))
    return render(request, "account/token_list.html", {"tokens": own, "secret": secret})


@signed_in
@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    own = ApiToken.objects.filter(user=user_of(request)).order_by("-id")
    own.filter(pk=token_id).delete()
    return render(request, "account/token_list.html", {"tokens": own})


@signed_in
def password(request: HttpRequest) -> HttpResponse:
    """Set a password. A fresh sign-in link stands in for an old one that was forgotten."""
    user = user_of(request)
    came_by_link = time.time() - request.session.get(LINK_USED_AT, 0) < RESET_SECONDS
    kind = ThrottledPasswordForm if user.has_usable_password() and not came_by_link else SetPasswordForm
    form = kind(user, request.POST if request.method == "POST" else None)
    if not form.is_valid():
        status = 429 if form.has_error("old_password", THROTTLED) else 200
        return render(request, "account/password.html", {"form": form}, status=status)
    form.save(commit=False).save(update_fields=["password"])  # an admin may have changed the rest meanwhile
    request.session.pop(LINK_USED_AT, None)
    update_session_auth_hash(request, user)
    messages.success(request, _("Your password is saved, and your other browsers are signed out."))
    return redirect("password")
