"""Form inputs that never put a secret back on the page, even beside an error."""

import re
from typing import Any

from django import forms
from unfold import widgets

HIDDEN = "***"
_URL_PASSWORD = re.compile(r"(?<=//)[^/]*(?=@)")
_URL_KEY = re.compile(r"([?&][^=&?]*(?:key|token|secret|sig|pass|auth|code)[^=&?]*=)[^&]*", re.IGNORECASE)


def secret_field(help_text: str, label: str | None = None) -> forms.CharField:
    widget = widgets.UnfoldAdminPasswordWidget({"autocomplete": "new-password"})
    return forms.CharField(
        required=False, strip=False, max_length=10_000, widget=widget, label=label, help_text=help_text
    )


def without_credentials(url: str) -> str:
    return _URL_KEY.sub(rf"\1{HIDDEN}", _URL_PASSWORD.sub(HIDDEN, url))


class UrlInput(widgets.UnfoldAdminTextInputWidget):
    def format_value(self, value: Any) -> str:
        return without_credentials(value or "")


class SecretTextarea(widgets.UnfoldAdminTextareaWidget):
    def format_value(self, value: Any) -> None:
        return None
