from typing import Any

from django.db import models
from django.db.models import Q

from sessions_app.common.strings import Json
from sessions_app.models import Session
from sessions_app.models.fields import JsonText, Text
from subagents_app.workflows.formats import StepAnswer

from .executions import SubagentExecution


class Workflow(models.Model):
    """A script, and how far it has got. It runs as a child session, whose task's id is the `workflow_id`."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="workflow")
    execution = models.OneToOneField(SubagentExecution, models.CASCADE, related_name="script")
    script = Text()
    args: JsonText[Any] = JsonText(null=True)
    most_agents = models.BigIntegerField(null=True)
    reuses = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")  # its agents' results

    # The waiting interpreter. It only saves time: the script and its steps are enough to make it again.
    snapshot = models.BinaryField(default=b"")
    snapshot_version = Text(default="")
    turns = models.IntegerField(default=0)  # how often the script has run until it had to wait
    steps_asked = models.IntegerField(default=0)
    agents_asked = models.IntegerField(default=0)
    agents_started = models.IntegerField(default=0)
    agents_reused = models.IntegerField(default=0)

    def __str__(self) -> str:
        return f"Workflow {self.execution_id}"


class WorkflowStep(models.Model):
    """One call that a script has made to one of its functions, and the answer."""

    class State(models.TextChoices):
        ASKED = "ASKED"
        RUNNING = "RUNNING"  # as a subagent's task
        ANSWERED = "ANSWERED"
        DELIVERED = "DELIVERED"

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="steps", db_index=False)
    number = models.IntegerField()  # from 0, in the order asked
    call_id = models.BigIntegerField()  # the snapshot's name for it
    function = models.CharField(max_length=10)
    arguments: JsonText[Json] = JsonText()
    line = models.IntegerField()
    state = models.CharField(max_length=9, choices=State, default=State.ASKED)
    due_at = models.DateTimeField(null=True)  # of a sleep
    task_id = models.BigIntegerField(null=True)
    answer: JsonText[StepAnswer | None] = JsonText(null=True)
    turn = models.IntegerField(null=True)  # in which the script was given the answer

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workflow", "number"], name="step_once")]
        indexes = [
            models.Index(fields=["workflow", "state"], name="step_by_state"),
            models.Index(fields=["task_id"], condition=Q(task_id__isnull=False), name="step_by_task"),
        ]
