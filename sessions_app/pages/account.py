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

TOKEN_NAME_LENGTH = 100
RESET_SECONDS = 15 * 60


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
    """A fresh sign-in link stands in for a password that was forgotten."""
    user = user_of(request)
    came_by_link = time.time() - request.session.get(LINK_USED_AT, 0) < RESET_SECONDS
    kind = PasswordChangeForm if user.has_usable_password() and not came_by_link else SetPasswordForm
    form = kind(user, request.POST if request.method == "POST" else None)
    if not form.is_valid():
        return render(request, "account/password.html", {"form": form})
    form.save()
    request.session.pop(LINK_USED_AT, None)
    update_session_auth_hash(request, user)
    messages.success(request, _("Your password is saved, and your other browsers are signed out."))
    return redirect("password")
