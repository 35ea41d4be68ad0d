from typing import TypeVar

from django.db import models
from django.utils import timezone

from .fields import JsonText
from .formats import HistoryEnd
from .session import Session

Row = TypeVar("Row", bound=models.Model)


class Rewind(models.Model):
    """A step back to before a message. Nothing is deleted: what it took out has its id in `rewound_by`."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="rewinds")
    seq = models.IntegerField()  # of its `history_rewound` frame
    ends: JsonText[dict[str, HistoryEnd]] = JsonText(default=dict)  # before it, by the id of each session cut
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Rewind {self.pk}"


class NotRewound(models.Manager[Row]):
    """Leaves out the rows that a rewind took out. `_base_manager` has them all."""

    def get_queryset(self) -> models.QuerySet[Row]:
        return super().get_queryset().filter(rewound_by=None)
