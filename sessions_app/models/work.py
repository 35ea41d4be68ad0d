from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from .fields import JsonText, Text
from .session import Session


class FamilyQuerySet(models.QuerySet):
    def of_family(self, session: Session) -> "FamilyQuerySet":
        """The session's own rows and its subagents', oldest first."""
        return self.filter(
            **{"root_id" if session.root_id == session.pk else "session_id": session.pk}
        ).order_by("id")


class FileChange(models.Model):
    """The net of what one session did to one path."""

    class Type(models.TextChoices):
        CREATED = "CREATED"
        MODIFIED = "MODIFIED"
        DELETED = "DELETED"

    session = models.ForeignKey(Session, models.CASCADE, related_name="file_changes")
    root = models.ForeignKey(Session, models.CASCADE, related_name="+")
    path = Text()
    type = models.CharField(max_length=8, choices=Type)
    lines_added = models.IntegerField()
    lines_deleted = models.IntegerField()
    diff = Text()
    uncertain = models.BooleanField(default=False)
    unmerged = models.BooleanField(default=False)  # it is in a private copy or on a branch

    objects = FamilyQuerySet.as_manager()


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
    arguments = JsonText()
    reason = Text()
    preview = Text(default="")  # the diff, for a write
    needs_admin = models.BooleanField(default=False)
    state = models.CharField(max_length=9, choices=State, default=State.OPEN)
    decided_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    objects = FamilyQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Approval {self.pk}"


class RunnerCall(models.Model):
    """A workspace operation that a LOCAL session wants done on its user's computer."""

    session = models.ForeignKey(Session, models.CASCADE, null=True, related_name="runner_calls")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=100, unique=True)
    workspace = Text()
    computer = models.CharField(max_length=14, default="")  # as its session's
    holder = models.CharField(max_length=14, default="")  # the runner process that has taken it
    attended = models.BooleanField(default=False)  # its holder is connected
    operation = models.CharField(max_length=20)  # a method of Workspace
    arguments = JsonText()
    answer = JsonText(null=True)  # {"result": ...} or {"error": "..."}
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["user"], condition=Q(answer__isnull=True), name="runner_call_open")]
