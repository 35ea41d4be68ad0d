from typing import Any

from django.db import models

from .fields import Text
from .session import Session

NUMBER_BITS = 20


class Tokens(models.TextField):
    """PostgreSQL indexes this column itself. On SQLite, triggers copy it to an FTS5 table."""

    def db_type(self, connection: Any) -> str:
        return "tsvector" if connection.vendor == "postgresql" else "text"


class SearchText(models.Model):
    """A piece of what was said in a main session and its children. It can always be made again."""

    # The session's id above the piece's number, so that a search need read only the index.
    id = models.BigIntegerField(primary_key=True)
    main = models.ForeignKey(Session, models.CASCADE, related_name="+")
    text = Text()
    tokens = Tokens()

    def __str__(self) -> str:
        return f"Search text {self.pk}"
