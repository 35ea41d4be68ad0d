from django.db import models
from django.db.models.functions import Now

from .fields import Text, cipher


class Worker(models.Model):
    """The lease of one worker process, which covers every session that it has claimed."""

    name = models.CharField(max_length=100, primary_key=True)
    machine = models.CharField(max_length=200)  # within which `pid` means one process
    pid = models.IntegerField()
    started_at = models.DateTimeField(db_default=Now())
    beat_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return self.name


class HoldsSecret(models.Model):
    sealed = models.TextField(default="", editable=False)

    class Meta:
        abstract = True

    @property
    def secret(self) -> str:
        """Raises InvalidToken if the server's secret key has changed."""
        return cipher().decrypt(self.sealed).decode() if self.sealed else ""

    @secret.setter
    def secret(self, text: str) -> None:
        self.sealed = cipher().encrypt(text.encode()).decode() if text else ""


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


class McpConfig(HoldsSecret):
    """One MCP server. Its secret is its whole entry from `mcpServers`, as JSON."""

    name = models.CharField(max_length=200, unique=True)
    enabled = models.BooleanField(default=True)

    class Meta:
        verbose_name = "MCP server"

    def __str__(self) -> str:
        return self.name
