import orjson
from django.db import models

from sessions_app.common.strings import Json, to_json
from sessions_app.llm.providers import PROVIDERS

from .fields import JsonText, Text, cipher
from .services import HoldsSecret


def provider_choices() -> list[tuple[str, str]]:
    return [(name, provider.label) for name, provider in PROVIDERS.items()]


def format_choices() -> list[tuple[str, str]]:
    from sessions_app.llm.formats.table import FORMATS  # most processes have no other use for it

    return [("", "The usual one at this address"), *((name, row.label) for name, row in FORMATS.items())]


class ModelConfig(HoldsSecret):
    """A model that an admin has set up. Its secret is the API key. Prices are in USD for a million tokens."""

    alias = models.CharField(max_length=200, unique=True, help_text="What sessions and role files call it.")
    provider = models.CharField(max_length=9, choices=provider_choices)
    format = models.CharField(max_length=20, choices=format_choices, default="", blank=True)
    name = models.CharField(max_length=200, help_text="What the provider calls it.")
    base_url = Text(default="", blank=True, help_text="Empty for the provider's own service.")
    context_window = models.PositiveIntegerField(null=True, blank=True, help_text="In tokens.")
    max_output_tokens = models.PositiveIntegerField(null=True, blank=True)
    effort = models.CharField(max_length=40, default="", blank=True)
    text_only = models.BooleanField(default=False)
    sealed_headers = models.TextField(default="", editable=False)
    extra_body: "models.Field[Json, Json]" = JsonText(default=dict, editable=False)
    input_price = models.FloatField(null=True, blank=True)
    output_price = models.FloatField(null=True, blank=True)
    cache_read_price = models.FloatField(null=True, blank=True)
    cache_write_price = models.FloatField(null=True, blank=True)
    is_default = models.BooleanField(default=False)

    class Meta:
        verbose_name = "model"

    def __str__(self) -> str:
        return self.alias

    @property
    def extra_headers(self) -> dict[str, str]:
        """They are stored encrypted. Raises InvalidToken if the server's secret key has changed."""
        return orjson.loads(cipher().decrypt(self.sealed_headers)) if self.sealed_headers else {}

    @extra_headers.setter
    def extra_headers(self, headers: dict[str, str]) -> None:
        self.sealed_headers = cipher().encrypt(to_json(headers).encode()).decode() if headers else ""
