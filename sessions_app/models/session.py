import secrets

from django.conf import settings
from django.db import models
from django.utils import timezone

from sessions_app.tooling.approval import Grant

from .fields import JsonText, Text
from .formats import AnswerRules, LooseEnd, OpenCall, Retrying

EFFORT = r"^[A-Za-z0-9_-]{0,40}$"


class SessionType(models.TextChoices):
    MAIN = "MAIN"
    SUBAGENT = "SUBAGENT"
    SIDE_TASK = "SIDE_TASK"


class Phase(models.TextChoices):
    IDLE = "IDLE"
    RUNNING = "RUNNING"
    RESUMING = "RESUMING"
    WAITING_APPROVAL = "WAITING_APPROVAL"
    WAITING_SUBAGENTS = "WAITING_SUBAGENTS"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


ACTIVE = frozenset({"RUNNING", "RESUMING", "WAITING_APPROVAL", "WAITING_SUBAGENTS"})
ENDED = frozenset({"COMPLETED", "FAILED", "CANCELLED"})


class Wait(models.TextChoices):
    SUBAGENTS = "subagents"
    APPROVAL = "approval"
    RUNNER = "runner"
    PROVIDER = "provider"


class Mode(models.TextChoices):
    CLOUD = "CLOUD"
    LOCAL = "LOCAL"


class Permission(models.TextChoices):
    READ_ONLY = "READ_ONLY"
    ASK = "ASK"
    READ_WRITE = "READ_WRITE"
    FULL = "FULL"


def new_uid() -> str:
    return secrets.token_hex(6)


class Session(models.Model):
    """One agent's conversation. The row is read for every round, so nothing large belongs in it."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+", db_index=False)
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="children")
    type = models.CharField(max_length=12, choices=SessionType, default=SessionType.MAIN)
    # Names it in a workspace, which several servers may share.
    uid = models.CharField(max_length=12, default=new_uid)
    event_id = Text(null=True)  # that its user created it with
    task_number = models.BigIntegerField(null=True)  # a subagent's latest `task_id`, by which people know it
    title = Text(default="")
    phase = models.CharField(max_length=20, choices=Phase, default=Phase.IDLE)
    error = Text(default="")
    warnings: JsonText[list[str]] = JsonText(default=list)
    created_at = models.DateTimeField(default=timezone.now)
    active_at = models.DateTimeField(default=timezone.now)

    execution_mode = models.CharField(max_length=5, choices=Mode, default=Mode.CLOUD)
    permission_level = models.CharField(max_length=10, choices=Permission, default=Permission.READ_WRITE)
    workspace = Text()
    computer = models.CharField(max_length=14, default="")  # whose runner has a LOCAL session's files
    allowed_hosts: JsonText[list[str]] = JsonText(default=list)  # a root's cover its subagents too
    grants: JsonText[list[Grant]] = JsonText(default=list)  # on a root: what "Allow for this session" covers
    unattended = models.BooleanField(default=False)  # nobody is there to approve a call
    owns_workspace = models.BooleanField(default=False)
    copy = models.CharField(max_length=40, default="")  # the private copy that it works in
    has_changes = models.BooleanField(default=False)  # to files, by it or its subagents
    has_processes = models.BooleanField(default=False)  # it or a subagent has had background processes
    model = Text()
    effort = models.CharField(max_length=40, default="")  # empty for the model's own
    briefing = models.CharField(max_length=32, default="")  # a Briefing's digest
    # Raised when a worker's copy of it is no longer good: by a new model, effort or level, or by a rewind.
    settings_version = models.IntegerField(default=0)
    token_budget = models.BigIntegerField(null=True)
    answer_rules: JsonText[AnswerRules] = JsonText(default=dict)
    runs_script = models.BooleanField(default=False)  # a workflow's script drives it, and no model
    round_limit = models.IntegerField(null=True)

    rounds = models.IntegerField(default=0)
    prompt_tokens = models.BigIntegerField(default=0)
    completion_tokens = models.BigIntegerField(default=0)
    cached_tokens = models.BigIntegerField(default=0)
    cost = models.FloatField(null=True, default=0.0)  # in US dollars; null once a price was unknown
    total_prompt_tokens = models.BigIntegerField(default=0)  # the totals include subagents
    total_completion_tokens = models.BigIntegerField(default=0)
    total_cached_tokens = models.BigIntegerField(default=0)
    total_cost = models.FloatField(null=True, default=0.0)

    seq = models.IntegerField(default=0)  # of its last stored frame
    unindexed_from = models.IntegerField(null=True, default=0)  # the first `seq` that search has not read
    history_length = models.IntegerField(default=0)
    history_start = models.IntegerField(default=0)  # above 0 once it has a Compaction
    checkpoint = models.IntegerField(default=0)  # the `seq` of the latest message that it has read
    # The first `seq` with a checkpoint. Release 0.1.0 did not record which message led to which change.
    checkpoints_from = models.IntegerField(default=0)
    rewound_by = models.BigIntegerField(null=True)  # a subagent's: the Rewind that took out all its tasks
    answered = models.BooleanField(default=False)  # the history ends with a final answer
    open_calls: JsonText[dict[str, OpenCall]] = JsonText(default=dict)  # by id
    # Workspace operations that are owed even though the run has ended.
    loose_ends: JsonText[list[LooseEnd]] = JsonText(default=list)
    retrying: JsonText[Retrying | None] = JsonText(null=True)

    unread_messages = models.IntegerField(default=0)
    unread_results = models.IntegerField(default=0)
    running_children = models.IntegerField(default=0)
    awaited_children = models.IntegerField(default=0)

    worker = models.CharField(max_length=100, default="")  # that holds the claim
    # The worker inside a `retinue run`: while it lives, it alone runs this session and its subagents.
    tied_to = Text(null=True)
    epoch = models.IntegerField(default=0)
    step = models.IntegerField(default=0)  # writes under this claim
    ready_at = models.DateTimeField(null=True)  # from when it needs a worker's attention
    waiting_for = models.CharField(max_length=10, choices=Wait, default="")
    recoveries = models.IntegerField(default=0)
    workers_lost = models.IntegerField(default=0)  # since it last made progress
    workers_lost_alone = models.IntegerField(default=0)  # of those, the ones that held no other family

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["user", "event_id"], condition=models.Q(event_id__isnull=False), name="session_event"
            )
        ]
        indexes = [
            models.Index(fields=["user", "type", "id"], name="session_by_user"),
            models.Index(fields=["ready_at"], condition=models.Q(ready_at__isnull=False), name="session_due"),
            models.Index(
                fields=["user"], condition=models.Q(unindexed_from__isnull=False), name="session_unindexed"
            ),
            models.Index(fields=["worker"], name="session_by_worker"),
            models.Index(fields=["tied_to"], condition=models.Q(tied_to__isnull=False), name="session_tied"),
        ]

    def __str__(self) -> str:
        return self.title or f"Session {self.pk}"

    def get_absolute_url(self) -> str:
        return f"/sessions/{self.pk}/"

    @property
    def root_id(self) -> int:
        """The session whose row lock and budget cover this one."""
        return self.parent_id if self.type == "SUBAGENT" and self.parent_id else self.pk

    @property
    def main_id(self) -> int:
        """The main session that it belongs to, as a subagent or a side task, or else its own id."""
        return self.parent_id or self.pk

    @property
    def is_active(self) -> bool:
        return self.phase in ACTIVE

    @property
    def waiting_for_subagents(self) -> bool:
        return self.phase == "WAITING_SUBAGENTS"

    @property
    def usage(self) -> dict[str, int]:
        return {"prompt_tokens": self.prompt_tokens, "completion_tokens": self.completion_tokens}

    @property
    def total_usage(self) -> dict[str, int]:
        return {"prompt_tokens": self.total_prompt_tokens, "completion_tokens": self.total_completion_tokens}

    @property
    def public_phase(self) -> str:
        return "RUNNING" if self.waiting_for_subagents else self.phase


class FamilyQuerySet(models.QuerySet):
    def of_family(self, session: Session) -> "FamilyQuerySet":
        """The session's own rows and its subagents', oldest first."""
        return self.filter(
            **{"root_id" if session.root_id == session.pk else "session_id": session.pk}
        ).order_by("id")
