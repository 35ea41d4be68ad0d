from functools import cached_property

from django.conf import settings
from django.db import models
from django.utils import timezone

from sessions_app.common.strings import Json
from sessions_app.tooling.approval import Grant
from sessions_app.tooling.grants import widened

from .fields import JsonText, Text
from .session import FamilyQuerySet, Session


class ApprovalQuerySet(FamilyQuerySet):
    def open(self) -> "ApprovalQuerySet":
        return self.filter(state=Approval.State.OPEN)

    def questions(self, session: Session) -> "ApprovalQuerySet":
        """What a person is asked in this session: one open approval for each question, oldest first."""
        if session.root_id != session.pk:
            return self.open().filter(session_id=session.pk).order_by("id")
        return self.open().filter(root_id=session.pk, is_repeat=False).order_by("id")

    def with_waiting_calls(self) -> "ApprovalQuerySet":
        """Fill in `waiting_calls` in the same query."""
        same = Approval.objects.open().filter(
            root=models.OuterRef("root"), question=models.OuterRef("question")
        )
        counts = same.values("question").annotate(calls=models.Count("id")).values("calls")
        return self.annotate(waiting_calls=models.Subquery(counts))


class Approval(models.Model):
    """One call that waits, or has waited, for a person."""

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
    cause = models.CharField(max_length=12, default="")  # an ApprovalReason
    reason = Text()  # the cause, as a sentence
    preview = Text(default="")  # the diff, for a write
    hosts: JsonText[list[str]] = JsonText(default=list)  # that it asks for, and that were not allowed yet
    grant_needed: JsonText[Grant | None] = JsonText(null=True)  # the narrowest that would cover it
    # Calls that ask the same have the same digest. Only the oldest is shown, and the others are repeats.
    question = models.CharField(max_length=32, default="")
    is_repeat = models.BooleanField(default=False)
    needs_admin = models.BooleanField(default=False)
    state = models.CharField(max_length=9, choices=State, default=State.OPEN)
    denial_reason = Text(default="")
    decided_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    objects = ApprovalQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["root", "question"], condition=models.Q(state="OPEN"), name="approval_open")
        ]

    def __str__(self) -> str:
        return f"Approval {self.pk}"

    @property
    def grant(self) -> Grant | None:
        """What `remember` would allow for the session, beside the hosts."""
        return widened(self.grant_needed) if self.grant_needed else None

    @property
    def can_be_remembered(self) -> bool:
        return bool(self.hosts or self.grant_needed)

    @cached_property
    def waiting_calls(self) -> int:
        return self.same_question().count()

    def same_question(self) -> ApprovalQuerySet:
        """The open approvals of its family that ask the same, itself included."""
        return Approval.objects.open().filter(root_id=self.root_id, question=self.question).order_by("id")
