"""The page on which an admin adds a model."""

from typing import Any, NamedTuple
from urllib.parse import urlsplit

from asgiref.sync import async_to_sync
from django import forms
from django.conf import settings
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from sessions_app.common.errors import Rejected
from sessions_app.llm.types import ProviderError
from sessions_app.models import ModelConfig
from sessions_app.resources import catalog

from .common import signed_in, user_of
from .own_messages import in_readers_language


class Service(NamedTuple):
    label: Any
    provider: str
    base_url: str = ""
    needs_key: bool = True  # the others run wherever their owner put them, so their address is asked for


SERVICES = {
    "openai": Service("OpenAI", "openai"),
    "anthropic": Service("Anthropic", "anthropic"),
    "openrouter": Service("OpenRouter", "openai", "https://openrouter.ai/api/v1"),
    "ollama": Service("Ollama", "openai", "http://localhost:11434/v1", needs_key=False),
    "compatible": Service(gettext_lazy("Custom URL"), "openai", needs_key=False),
}


class SetupForm(forms.Form):
    service = forms.ChoiceField(choices=[(name, name) for name in SERVICES])
    name = forms.CharField(max_length=200, required=False)
    base_url = forms.CharField(max_length=2000, required=False)
    api_key = forms.CharField(max_length=8000, required=False)

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        if self.errors:
            return given
        if not given["name"] and "list" not in self.data:
            raise ValidationError(_("Name the model."))
        service = SERVICES[given["service"]]
        if service.needs_key or not given["base_url"]:
            given["base_url"] = service.base_url
        if not service.needs_key and not _is_plain_url(given["base_url"]):
            raise ValidationError(_("The URL must look like http://HOST:PORT/v1, with no password in it."))
        given["config"] = self._config(service.provider, given["base_url"].rstrip("/"))
        if service.needs_key and not given["config"].sealed:
            raise ValidationError(_("This provider needs an API key."))
        return given

    def _config(self, provider: str, base_url: str) -> ModelConfig:
        """The model to save. A blank key means the one that is stored for the same address, and no other."""
        name, key = self.cleaned_data["name"], self.cleaned_data["api_key"]
        same_address = ModelConfig.objects.filter(provider=provider, base_url__in=[base_url, f"{base_url}/"])
        config = same_address.filter(alias=name).first()
        if not config:
            # One of this name at another address is replaced whole, as its secrets are not for here.
            replaced = ModelConfig.objects.filter(alias=name).values_list("pk", flat=True).first()
            config = ModelConfig(pk=replaced, alias=name, provider=provider, base_url=base_url)
            config.sealed = same_address.order_by("id").values_list("sealed", flat=True).last() or ""
        if key:
            config.secret = key
        config.name, config.is_default = name, True
        return config


@signed_in
def setup(request: HttpRequest) -> HttpResponse:
    """Show the form, list a provider's models, test a model, or test and save it."""
    if not user_of(request).is_staff:
        raise PermissionDenied
    if request.method != "POST":
        known = {"models": catalog.model_choices(), "fixed_default": settings.DEFAULT_MODEL}
        return render(request, "account/setup.html", {"services": SERVICES, **known})
    # The web process has no other use for these, and they are slow to import.
    from sessions_app.agent.model_check import check_model
    from sessions_app.llm.connection_check import list_models

    form = SetupForm(request.POST)
    if not form.is_valid():
        faults = (str(fault) for field in form.errors.values() for fault in field)
        return JsonResponse({"detail": " ".join(faults)}, status=422)
    config = form.cleaned_data["config"]
    try:
        endpoint = catalog.endpoint_of(config)
        if "list" in request.POST:
            names = async_to_sync(list_models)(endpoint)
            return JsonResponse({"detail": _("Models found: %d") % len(names), "choices": names})
        check_model(endpoint)
    except (ProviderError, Rejected) as error:
        return JsonResponse({"detail": in_readers_language(str(error))}, status=422)
    if "test" in request.POST:
        return JsonResponse({"detail": _("The model answered.")})
    with transaction.atomic():
        ModelConfig.objects.update(is_default=False)
        config.save()
    return JsonResponse({"location": "/"})


def _is_plain_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and "@" not in parts.netloc
    except ValueError:
        return False
