from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from sessions_app.common.strings import Json

from .fields import JsonText, Text
from .session import Session


class RunnerCall(models.Model):
    """A workspace operation that a LOCAL session wants done on its user's computer."""

    session = models.ForeignKey(Session, models.CASCADE, null=True, related_name="runner_calls")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=100, unique=True)
    workspace = Text()
    computer = models.CharField(max_length=14, default="")  # as its session's
    holder = models.CharField(max_length=14, default="")  # the runner process that has taken it
    attended = models.BooleanField(default=False)  # its holder is connected
    operation = models.CharField(max_length=20)  # its name in workspace/operations
    arguments: JsonText[Json] = JsonText()
    answer: JsonText[Json | None] = JsonText(null=True)  # {"result": ...} or {"error": "..."}
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["user"], condition=Q(answer__isnull=True), name="runner_call_open")]
