"""Making and revoking API tokens."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from unfold import widgets

from sessions_app.actions.accounts import issue_token
from sessions_app.models import ApiToken
from sessions_app.models.accounts import digest_of

from . import cells
from .base import AdminPage


class TokenForm(forms.ModelForm):
    user = forms.ModelChoiceField(
        User.objects.filter(is_active=True).order_by("username"), widget=widgets.UnfoldAdminSelectWidget
    )
    name = forms.CharField(
        required=False, max_length=100, widget=widgets.UnfoldAdminTextInputWidget, help_text="What it is for."
    )


@admin.register(ApiToken)
class TokenAdmin(AdminPage):
    """A token is made, shown once and deleted, which revokes it."""

    form = TokenForm
    fields = ("user", "name")
    list_display = ("__str__", "user", "created")
    list_filter = ("user",)
    search_fields = ("name", "user__username")
    ordering = ("-id",)

    def created(self, token: ApiToken) -> str:
        return cells.moment(token.created_at)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, token: Any, form: TokenForm, change: bool) -> None:
        token.secret = issue_token(token.user, token.name)
        token.pk = ApiToken.objects.get(digest=digest_of(token.secret)).pk

    def response_add(self, request: HttpRequest, token: Any, *args: Any) -> HttpResponse:
        use = f"It acts as {token.user} until it is deleted. Send it as “Authorization: Bearer TOKEN”."
        return self.show_once(request, "API token", token.secret, use)
