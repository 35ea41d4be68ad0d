from typing import TypedDict

from django.db import models
from django.db.models.functions import Now

from .fields import JsonText, cipher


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


class McpCheck(TypedDict):
    """What the latest test of an MCP server found."""

    at: str  # in ISO 8601
    works: bool
    tools: list[str]
    problems: list[str]


class McpConfig(HoldsSecret):
    """One MCP server. Its secret is its whole entry from `mcpServers`, as JSON."""

    name = models.CharField(max_length=200, unique=True)
    enabled = models.BooleanField(default=True)
    last_check: JsonText[McpCheck | None] = JsonText(null=True, editable=False)

    class Meta:
        verbose_name = "MCP server"

    def __str__(self) -> str:
        return self.name
