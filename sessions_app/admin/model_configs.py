from typing import Any

from asgiref.sync import async_to_sync
from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from unfold import widgets

from sessions_app.common.errors import Rejected
from sessions_app.llm.route import Route
from sessions_app.llm.types import Endpoint, Refused
from sessions_app.models import ModelConfig
from sessions_app.resources import catalog

from . import cells
from .base import Page
from .write_only import HIDDEN, UrlInput, secret_field, without_credentials


@async_to_sync
async def _check(endpoint: Endpoint) -> None:
    """Refuses what a worker would, and connects to nothing. A route can be made only on an event loop."""
    Route(endpoint)


class ModelForm(forms.ModelForm):
    base_url = forms.CharField(
        label="Base URL",
        required=False,
        max_length=2_000,
        widget=UrlInput,
        help_text="Such as http://localhost:11434/v1. Empty for the provider's own service.",
    )
    api_key = secret_field("Stored encrypted, and never shown again. Empty keeps a stored key.", "API key")
    remove_key = forms.BooleanField(
        label="Remove the stored key", required=False, widget=widgets.UnfoldBooleanSwitchWidget
    )

    class Meta:
        labels = {"is_default": "Default"}
        help_texts = {"is_default": "For new sessions that name no model, unless RETINUE_MODEL is set."}

    def clean_base_url(self) -> str:
        url, stored = self.cleaned_data["base_url"], self.instance.base_url
        if url == without_credentials(stored):
            return stored
        if HIDDEN in url:
            raise forms.ValidationError(f"Write out the part that is shown as {HIDDEN}.")
        return url

    def clean(self) -> None:
        super().clean()
        data, stored = self.cleaned_data, self.instance
        for limit in ("context_window", "max_output_tokens"):
            if data.get(limit) == 0:
                self.add_error(limit, "It must be above 0, or empty.")
        key = data.get("api_key", "").strip()
        if not self.errors:
            self._check_destination(key)
        if self.errors and key and "api_key" not in self.errors:
            self.add_error("api_key", "Enter the key again: it is never sent back to the browser.")
        elif not self.errors and (key or data["remove_key"]):
            stored.secret = key

    def _check_destination(self, key: str) -> None:
        data, stored = self.cleaned_data, self.instance
        try:
            _check(Endpoint(data["provider"], data["name"], data["base_url"], key))
        except Refused as refusal:
            self.add_error(None, str(refusal))
        moved = (data["provider"], data["base_url"].rstrip("/")) != (
            stored.provider,
            stored.base_url.rstrip("/"),
        )
        if moved and stored.sealed and not key and not data["remove_key"]:
            self.add_error(
                "api_key", "The stored key is for the old address: enter one for this, or remove it."
            )


@admin.register(ModelConfig)
class ModelConfigAdmin(Page):
    form = ModelForm
    list_display = ("alias", "provider", "name", "address", "key", "default")
    ordering = ("alias",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[ModelConfig]:
        return super().get_queryset(request).annotate(in_effect=Q(alias=catalog.default_model()))

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        key = ["api_key", "remove_key"] if obj and obj.sealed else ["api_key"]
        return [
            "alias",
            "provider",
            "name",
            "base_url",
            *key,
            "context_window",
            "max_output_tokens",
            "is_default",
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return ("alias",) if obj else ()  # sessions find their model by it

    def address(self, config: ModelConfig) -> str:
        return without_credentials(config.base_url) or "The provider's own"

    @admin.display(description="API key")
    def key(self, config: ModelConfig) -> str:
        try:
            return "Stored" if catalog.endpoint_of(config).api_key else "None"
        except Rejected:
            return cells.stacked(cells.badge("UNREADABLE"), "enter it again")

    def default(self, config: Any) -> str:
        if config.in_effect:
            return cells.badge("DEFAULT")
        return "Overridden by RETINUE_MODEL" if config.is_default else cells.NOTHING

    def save_model(self, request: HttpRequest, config: ModelConfig, form: ModelForm, change: bool) -> None:
        config.save()
        if config.is_default:
            ModelConfig.objects.exclude(pk=config.pk).update(is_default=False)
            if settings.DEFAULT_MODEL not in ("", config.alias):
                messages.warning(
                    request, f"While RETINUE_MODEL is set, {settings.DEFAULT_MODEL} stays the default."
                )
