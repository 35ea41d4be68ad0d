from django.db import models

from .fields import Text
from .services import HoldsSecret


class ModelConfig(HoldsSecret):
    """A model that an admin has set up. Its secret is the API key."""

    class Provider(models.TextChoices):
        OPENAI = "openai", "OpenAI or compatible"
        ANTHROPIC = "anthropic", "Anthropic"

    alias = models.CharField(max_length=200, unique=True, help_text="What sessions and role files call it.")
    provider = models.CharField(max_length=9, choices=Provider)
    name = models.CharField(max_length=200, help_text="What the provider calls it.")
    base_url = Text(default="", blank=True, help_text="Empty for the provider's own service.")
    context_window = models.PositiveIntegerField(null=True, blank=True, help_text="In tokens.")
    max_output_tokens = models.PositiveIntegerField(null=True, blank=True)
    is_default = models.BooleanField(default=False)

    class Meta:
        verbose_name = "model"

    def __str__(self) -> str:
        return self.alias
