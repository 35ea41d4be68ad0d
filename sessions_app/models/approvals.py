from django.conf import settings
from django.db import models
from django.utils import timezone

from sessions_app.common.strings import Json

from .fields import JsonText, Text
from .session import FamilyQuerySet, Session


class Approval(models.Model):
    class State(models.TextChoices):
        OPEN = "OPEN"
        APPROVED = "APPROVED"
        DENIED = "DENIED"
        WITHDRAWN = "WITHDRAWN"

    session = models.ForeignKey(Session, models.CASCADE, related_name="approvals")
    root = models.ForeignKey(Session, models.CASCADE, related_name="+")
    tool_call_id = Text()
    tool = Text()
    arguments: JsonText[Json] = JsonText()
    reason = Text()
    preview = Text(default="")  # the diff, for a write
    needs_admin = models.BooleanField(default=False)
    state = models.CharField(max_length=9, choices=State, default=State.OPEN)
    decided_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    objects = FamilyQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Approval {self.pk}"
