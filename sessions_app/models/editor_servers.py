from django.db import models

from .services import HoldsSecret
from .session import Session


class EditorServers(HoldsSecret):
    """The MCP servers that an editor gave a session. Its secret is their entries by name, as JSON."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="+")

    def __str__(self) -> str:
        return f"MCP servers of session {self.pk}"
