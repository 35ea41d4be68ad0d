"""How far a workflow has got and what it has spent, for models, pages and the terminal alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Count, Min, Q, Sum

from sessions_app.common.strings import Json
from sessions_app.models import Message
from subagents_app.models import Status, SubagentExecution, Workflow

STAGES_TOLD, LINES_TOLD = 20, 5
RUNNING = (Status.RUNNING, Status.RECOVERING)
USAGE = ("prompt_tokens", "completion_tokens", "cached_tokens")


@dataclass
class Spend:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = 0.0

    def add(self, row: Mapping[str, Any]) -> None:
        for name in USAGE:
            setattr(self, name, getattr(self, name) + row[name])
        self.cost = None if self.cost is None or row["unpriced"] else self.cost + row["cost"]

    def times(self, factor: float) -> "Spend":
        counts = [round(getattr(self, name) * factor) for name in USAGE]
        return Spend(counts[0], counts[1], counts[2], self.cost and self.cost * factor)


@dataclass
class WorkflowProgress:
    most_agents: int | None
    agents_started: int
    agents_reused: int
    stages: dict[str, dict[str, int]] = field(default_factory=dict)  # counts of tasks, by status
    spent: Spend = field(default_factory=Spend)
    projected: Spend | None = None  # if `most_agents` are run, at the mean of the tasks that have ended


def progress_of(session_id: int) -> WorkflowProgress:
    counts = Workflow.objects.values_list("most_agents", "agents_started", "agents_reused").get(pk=session_id)
    progress, of_ended, ended = WorkflowProgress(*counts), Spend(), 0
    groups = SubagentExecution.objects.filter(workflow_id=session_id).values("stage", "status")
    sums = {name: Sum(f"total_{name}") for name in (*USAGE, "cost")}
    rows = groups.annotate(
        tasks=Count("id"), first=Min("id"), unpriced=Count("id", filter=Q(total_cost=None)), **sums
    )
    for row in rows.order_by("first"):
        progress.stages.setdefault(row["stage"], {})[row["status"]] = row["tasks"]
        progress.spent.add(row)
        if row["status"] not in RUNNING:
            of_ended.add(row)
            ended += row["tasks"]
    if ended and progress.most_agents:
        progress.projected = of_ended.times(max(ended, progress.most_agents - progress.agents_reused) / ended)
    return progress


def for_model(session_id: int) -> Json:
    progress = progress_of(session_id)
    latest = (
        Message.objects.filter(session_id=session_id, role="ASSISTANT").exclude(content="").order_by("-seq")
    )
    lines = "\n".join(reversed(latest.values_list("content", flat=True)[:LINES_TOLD])).splitlines()
    return {
        "agents_started": progress.agents_started,
        "stages": dict(list(progress.stages.items())[:STAGES_TOLD]),
        "total_tokens": progress.spent.prompt_tokens + progress.spent.completion_tokens,
        "latest_log": [line[:200] for line in lines[-LINES_TOLD:]],
    }
