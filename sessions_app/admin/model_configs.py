from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from sessions_app.common.errors import Rejected
from sessions_app.common.strings import counted
from sessions_app.models import ModelConfig, Session
from sessions_app.resources import catalog

from . import cells
from .base import AdminPage
from .model_config_form import PRICES, ModelConfigForm
from .write_only import without_credentials


@admin.register(ModelConfig)
class ModelConfigAdmin(AdminPage):
    form = ModelConfigForm
    list_display = ("alias", "provider", "name", "address", "key", "default")
    ordering = ("alias",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[ModelConfig]:
        return super().get_queryset(request).annotate(in_effect=Q(alias=catalog.default_model()))

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        key = ["api_key", "remove_key"] if obj and obj.sealed else ["api_key"]
        headers = ["headers", "remove_headers"] if obj and obj.sealed_headers else ["headers"]
        limits = ("context_window", "max_output_tokens")
        return [
            (None, {"fields": ["alias", "provider", "name", "base_url", *key, "is_default"]}),
            ("Requests", {"fields": ["format", "effort", limits, "text_only", *headers, "body_fields"]}),
            ("Prices, in USD for a million tokens", {"fields": [PRICES[:2], PRICES[2:]]}),
        ]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Warn, on the page that asks for confirmation, of what would stop working."""
        for config in [] if request.POST.get("post") else objs:
            if count := Session.objects.filter(model=config.alias).count():
                messages.warning(
                    request,
                    f"{config.alias} is the model of {counted(count, 'session')}. Without it they fail at "
                    "their next call, until they are given another model or one with this alias is added.",
                )
            if config.alias == catalog.default_model():
                messages.warning(request, f"{config.alias} is the default model for new sessions.")
        return super().get_deleted_objects(objs, request)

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

    def save_model(
        self, request: HttpRequest, config: ModelConfig, form: ModelConfigForm, change: bool
    ) -> None:
        config.save()
        if config.is_default:
            ModelConfig.objects.exclude(pk=config.pk).update(is_default=False)
            if settings.DEFAULT_MODEL not in ("", config.alias):
                messages.warning(
                    request, f"While RETINUE_MODEL is set, {settings.DEFAULT_MODEL} stays the default."
                )
