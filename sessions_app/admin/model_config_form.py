"""The admin's form for a stored model. Its key and its extra headers are never sent back to the browser."""

import math
from typing import Any

from django import forms
from unfold import widgets

from sessions_app.common.errors import Rejected
from sessions_app.common.json_input import parse_json
from sessions_app.common.strings import Json, to_json
from sessions_app.llm.formats.table import FORMATS
from sessions_app.llm.providers import PROVIDERS
from sessions_app.llm.request import OWN_FIELDS
from sessions_app.llm.route import check_settings
from sessions_app.llm.types import Endpoint, Refused

from .write_only import HIDDEN, SecretTextarea, UrlInput, secret_field, without_credentials

PRICES = ("input_price", "output_price", "cache_read_price", "cache_write_price")
# For each secret: its field, the switch that removes it, its column, and what it is called.
SECRETS = (
    ("api_key", "remove_key", "sealed", "key"),
    ("headers", "remove_headers", "sealed_headers", "set of headers"),
)


def _switch(label: str) -> forms.BooleanField:
    return forms.BooleanField(label=label, required=False, widget=widgets.UnfoldBooleanSwitchWidget)


class ModelConfigForm(forms.ModelForm):
    base_url = forms.CharField(
        label="Base URL",
        required=False,
        max_length=2_000,
        widget=UrlInput,
        help_text="Such as http://localhost:11434/v1. Empty for the provider's own service.",
    )
    api_key = secret_field("Stored encrypted, and never shown again. Empty keeps a stored key.", "API key")
    remove_key = _switch("Remove the stored key")
    headers = forms.CharField(
        label="Extra headers",
        required=False,
        max_length=20_000,
        widget=SecretTextarea({"rows": 2}),
        help_text="One Name: value to a line. Encrypted, and never shown again. Empty keeps stored ones.",
    )
    remove_headers = _switch("Remove the stored headers")
    body_fields = forms.CharField(
        label="Extra body fields",
        required=False,
        max_length=20_000,
        widget=widgets.UnfoldAdminTextareaWidget({"rows": 2}),
        help_text='A JSON object for every request, such as {"temperature": 0.2}. A null removes a field.',
    )

    class Meta:
        labels = {"is_default": "Default"}
        help_texts = {
            "is_default": "For new sessions that name no model, unless RETINUE_MODEL is set.",
            "max_output_tokens": "Empty for the usual limit.",
            "effort": "Such as low, medium or high. A session or a role can set its own.",
            "text_only": "The model cannot see pictures, so it is sent a note in place of each.",
            "cache_read_price": "Empty for the input price.",
            "cache_write_price": "Empty for the input price.",
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["body_fields"] = to_json(self.instance.extra_body) if self.instance.extra_body else ""

    def clean_base_url(self) -> str:
        url, stored = self.cleaned_data["base_url"], self.instance.base_url
        if url == without_credentials(stored):
            return stored
        if HIDDEN in url:
            raise forms.ValidationError(f"Write out the part that is shown as {HIDDEN}.")
        return url

    def clean_api_key(self) -> str:
        return self.cleaned_data["api_key"].strip()

    def clean_headers(self) -> dict[str, str]:
        lines = [line.partition(":") for line in self.cleaned_data["headers"].splitlines() if line.strip()]
        headers = {name.strip(): value.strip() for name, _, value in lines}
        if not all(colon for _, colon, _ in lines) or len(set(map(str.lower, headers))) < len(lines):
            raise forms.ValidationError("Write each header once, on a line of its own, as Name: value.")
        return headers

    def clean_body_fields(self) -> Json:
        try:
            fields = parse_json(self.cleaned_data["body_fields"] or "{}")
            to_json(fields)
        except Rejected as error:
            raise forms.ValidationError(str(error)) from None
        except TypeError:
            raise forms.ValidationError("It holds a number that is too large to send.") from None
        if not isinstance(fields, dict):
            raise forms.ValidationError("It must be a JSON object.")
        if own := [name for name in OWN_FIELDS if name in fields]:
            raise forms.ValidationError(f"Retinue sets {', '.join(own)} itself.")
        return fields

    def clean(self) -> None:
        super().clean()
        data, config = self.cleaned_data, self.instance
        self._check_numbers()
        if not self.errors:
            self._check_destination()
        if self.errors:
            for field, _, _, noun in SECRETS:
                if data.get(field):
                    self.add_error(field, f"Enter the {noun} again: it is never sent back to the browser.")
            return
        config.extra_body = data["body_fields"]
        if data["api_key"] or data["remove_key"]:
            config.secret = data["api_key"]
        if data["headers"] or data["remove_headers"]:
            config.extra_headers = data["headers"]

    def _check_numbers(self) -> None:
        data = self.cleaned_data
        for limit in ("context_window", "max_output_tokens"):
            if data.get(limit) == 0:
                self.add_error(limit, "It must be above 0, or empty.")
        given = [name for name in PRICES if data.get(name) is not None]
        for name in PRICES:
            if name in given and not 0 <= data[name] < math.inf:
                self.add_error(name, "It must be 0 or more.")
            elif given and name not in given and name in PRICES[:2] and name not in self.errors:
                self.add_error(name, "Give both the input price and the output price, or no price at all.")

    def _check_destination(self) -> None:
        data, stored = self.cleaned_data, self.instance
        provider, format = PROVIDERS[data["provider"]], data["format"]
        if format and FORMATS[format].provider != data["provider"]:
            self.add_error("format", f"It needs the provider {PROVIDERS[FORMATS[format].provider].label}.")
        url, headers = data["base_url"] or provider.base_url, tuple(data["headers"].items())
        try:
            check_settings(
                Endpoint(provider.format, data["name"], url, data["api_key"], extra_headers=headers)
            )
        except Refused as refusal:
            self.add_error(None, str(refusal))
        if (data["provider"], data["base_url"].rstrip("/")) != (stored.provider, stored.base_url.rstrip("/")):
            for field, switch, column, noun in SECRETS:
                if getattr(stored, column) and not data[field] and not data[switch]:
                    self.add_error(
                        field, f"The stored {noun} is for the old address: enter one for this, or remove it."
                    )
