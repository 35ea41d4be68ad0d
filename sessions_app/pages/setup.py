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

from sessions_app.llm.types import ProviderError
from sessions_app.models import ModelConfig
from sessions_app.resources import catalog

from .common import signed_in, user_of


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


class ModelForm(forms.Form):
    service = forms.ChoiceField(choices=[(name, name) for name in SERVICES])
    name = forms.CharField(max_length=200, error_messages={"required": gettext_lazy("Name the model.")})
    base_url = forms.CharField(max_length=2000, required=False)
    api_key = forms.CharField(max_length=8000, required=False)

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        if self.errors:
            return given
        service = SERVICES[given["service"]]
        if service.needs_key and not given["api_key"]:
            raise ValidationError(_("This provider needs an API key."))
        if service.needs_key or not given["base_url"]:
            given["base_url"] = service.base_url
        if not service.needs_key and not _is_plain_url(given["base_url"]):
            raise ValidationError(_("The URL must look like http://HOST:PORT/v1, with no password in it."))
        return given

    def config(self) -> ModelConfig:
        """Setting a model up again replaces it, which is how a key is changed."""
        given = self.cleaned_data
        config = ModelConfig.objects.filter(alias=given["name"]).first() or ModelConfig(alias=given["name"])
        config.provider, config.name = SERVICES[given["service"]].provider, given["name"]
        config.base_url, config.secret, config.is_default = given["base_url"], given["api_key"], True
        return config


@signed_in
def setup(request: HttpRequest) -> HttpResponse:
    if not user_of(request).is_staff:
        raise PermissionDenied
    if request.method != "POST":
        known = {"models": catalog.model_choices(), "fixed_default": settings.DEFAULT_MODEL}
        return render(request, "account/setup.html", {"services": SERVICES, **known})
    form = ModelForm(request.POST)
    if not form.is_valid():
        faults = (str(fault) for field in form.errors.values() for fault in field)
        return JsonResponse({"detail": " ".join(faults)}, status=422)
    config = form.config()
    if "test" in request.POST:
        from sessions_app.llm.client import check_endpoint  # the web process has no other use for it

        try:
            async_to_sync(check_endpoint)(catalog.endpoint_of(config))
        except ProviderError as error:
            return JsonResponse({"detail": str(error)}, status=422)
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
