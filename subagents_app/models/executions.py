from typing import Any

import orjson
from django.db import models
from django.db.models import Q
from django.utils import timezone

from sessions_app.common.strings import to_json
from sessions_app.models import Session
from sessions_app.models.fields import JsonText, Text
from sessions_app.models.rewinds import NotRewound
from sessions_app.workspace.types.merges import Merge


class Invocation(models.TextChoices):
    BACKGROUND = "BACKGROUND"
    DELEGATE = "DELEGATE"
    FOLLOWUP = "FOLLOWUP"
    WORKFLOW = "WORKFLOW"  # a task that a workflow's script gave
    SCRIPT = "SCRIPT"  # the workflow itself, whose child runs the script


class Status(models.TextChoices):
    RUNNING = "RUNNING"
    RECOVERING = "RECOVERING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


class Delivery(models.TextChoices):
    PENDING = "PENDING"
    DELIVERED = "DELIVERED"
    SUPPRESSED = "SUPPRESSED"


class Awaited(models.TextChoices):
    ALL = "all"
    ANY = "any"


class SubagentExecution(models.Model):
    """One task given to a child. Its id is the `task_id`. The parent's row lock covers it."""

    parent = models.ForeignKey(Session, models.CASCADE, related_name="executions", db_index=False)
    child = models.ForeignKey(Session, models.CASCADE, related_name="tasks")
    # The session of the workflow that gave this task, and that gets its result in place of the parent.
    workflow = models.ForeignKey(
        Session, models.CASCADE, null=True, related_name="workflow_tasks", db_index=False
    )
    stage = Text(default="")  # within that workflow
    # The call that started it.
    parent_round = models.IntegerField()
    tool_call_id = Text()
    # The child's first and last frame for this task; its messages lie between them.
    first_seq = models.IntegerField()
    last_seq = models.IntegerField(null=True)

    title = Text()
    agent_type = Text()
    task = Text()
    invocation_type = models.CharField(max_length=10, choices=Invocation)
    background = models.BooleanField()  # or else the parent's call waits for it

    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING)
    delivery_status = models.CharField(max_length=10, choices=Delivery, default=Delivery.PENDING)
    awaited = models.CharField(max_length=3, choices=Awaited, default="")
    unread = models.BooleanField(default=False)  # by the parent's model, or by its workflow
    result = Text(default="")  # the answer, or the cause and last output
    gives_json = models.BooleanField(default=False)  # its answer is JSON
    note = Text(default="")  # what became of its files

    merge: JsonText[Merge | None] = JsonText(null=True)  # what became of the work in its private copy

    total_rounds = models.IntegerField(default=0)
    total_tool_calls = models.IntegerField(default=0)
    total_prompt_tokens = models.BigIntegerField(default=0)
    total_completion_tokens = models.BigIntegerField(default=0)
    total_cached_tokens = models.BigIntegerField(default=0)
    total_cost = models.FloatField(null=True, default=0.0)
    latest_output = Text(default="")
    current_tool = Text(default="")
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    rewound_by = models.BigIntegerField(null=True)

    objects = NotRewound()

    class Meta:
        verbose_name = "execution"
        indexes = [
            models.Index(
                fields=["workflow", "unread"],
                condition=Q(workflow__isnull=False),
                name="execution_by_workflow",
            )
        ]
        constraints = [
            models.UniqueConstraint(fields=["parent", "parent_round", "tool_call_id"], name="execution_call"),
            models.UniqueConstraint(fields=["child"], condition=Q(ended_at=None), name="execution_running"),
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def label(self) -> str:
        """How a task is named to models and people alike: by its number and its title."""
        return f"task #{self.pk} {to_json(self.title)}"

    @property
    def is_workflow(self) -> bool:
        return self.invocation_type == Invocation.SCRIPT

    @property
    def value(self) -> Any:
        """Its result as a program takes it: parsed, if it is JSON."""
        return (
            orjson.loads(self.result) if self.gives_json and self.status == Status.COMPLETED else self.result
        )

    @property
    def is_running(self) -> bool:
        return self.status in ("RUNNING", "RECOVERING")
