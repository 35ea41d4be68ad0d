"""The accounts at the OpenID Connect provider that may sign in, and as whom."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest
from unfold import widgets

from sessions_app.models.accounts import OidcIdentity

from .base import AdminPage


class IdentityForm(forms.ModelForm):
    class Meta:
        model = OidcIdentity
        fields = ("user", "subject")
        widgets = {"user": widgets.UnfoldAdminSelectWidget}
        help_texts = {"subject": "The provider's id for the account. A refused sign-in shows it."}

    def clean_subject(self) -> str:
        self.instance.issuer, subject = settings.OIDC.issuer, self.cleaned_data["subject"]
        if taken := OidcIdentity.objects.filter(issuer=self.instance.issuer, subject=subject).first():
            raise forms.ValidationError(f"That account already signs in as {taken.user}.")
        return subject


@admin.register(OidcIdentity)
class IdentityAdmin(AdminPage):
    """An identity is added or deleted, and never changed."""

    form = IdentityForm
    list_display = ("subject", "user", "issuer")
    search_fields = ("subject", "user__username")
    ordering = ("user__username", "id")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return bool(settings.OIDC) and super().has_add_permission(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
