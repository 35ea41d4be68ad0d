"""The list of subagents' tasks, and each one's page."""

from datetime import timedelta
from itertools import islice
from typing import Any

from django.contrib import admin
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.db.models import Prefetch, Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.html import format_html

from sessions_app.actions import requests
from sessions_app.admin import cells
from sessions_app.admin.base import ConditionFilter, Record
from sessions_app.admin.sessions import awaited, with_worker_state
from sessions_app.common.errors import Conflict
from sessions_app.common.strings import Json, counted
from sessions_app.models import Rewind, Session
from subagents_app.actions.executions import LONG_TEXTS
from subagents_app.models import Delivery, Status, SubagentExecution, Workflow
from subagents_app.workflows.progress import STAGES_TOLD, progress_of

SILENCE = timedelta(minutes=5)
ENDED = (Status.COMPLETED, Status.FAILED, Status.CANCELLED)


def undelivered() -> Q:
    return Q(status__in=ENDED, delivery_status=Delivery.PENDING)


def silent() -> Q:
    return Q(ended_at=None, child__active_at__lt=timezone.now() - SILENCE)


class AttentionFilter(ConditionFilter):
    title = parameter_name = "attention"
    conditions = {
        "undelivered": ("Ended but undelivered", undelivered),
        "silent": ("Silent for 5 minutes", silent),
        "recovered": ("Recovered after a crash", lambda: Q(child__recoveries__gt=0)),
    }


class UserFilter(admin.SimpleListFilter):
    title = parameter_name = "user"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return list(User.objects.order_by("username").values_list("username", "username"))

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        parents = Session.objects.filter(user__username=self.value(), type="MAIN")
        return queryset.filter(parent__in=parents) if self.value() else queryset


def _cancel(execution: SubagentExecution) -> None:
    def check() -> None:
        if not SubagentExecution.objects.filter(pk=execution.pk, ended_at=None).exists():
            raise Conflict(f"Execution #{execution.pk} had already ended.")

    # Its child may have gone on to another task, which must be left alone.
    requests.cancel(execution.child, check, by_operator=True)


def _facts_of_workflow(session_id: int) -> Json:
    progress = progress_of(session_id)
    agents = cells.list_url(SubagentExecution, workflow__id__exact=session_id)
    most = "" if progress.most_agents is None else f" of at most {progress.most_agents:,}"
    facts = {"Agents": cells.link(agents, f"{progress.agents_started:,} started{most}")}
    for stage, counts in islice(progress.stages.items(), STAGES_TOLD):
        facts[f"Stage {stage}"] = ", ".join(f"{count:,} {status.lower()}" for status, count in counts.items())
    return facts


@admin.register(SubagentExecution)
class ExecutionAdmin(Record):
    list_display = (
        "id",
        "name",
        "state",
        "delivery",
        "progress",
        "tokens",
        "time",
        "held_by",
        "sessions",
    )
    list_display_links = ("id", "name")
    list_filter = (AttentionFilter, "status", "delivery_status", "invocation_type", UserFilter)
    search_fields = ("title",)
    searched_ids = ("id", "parent_id", "child_id")
    search_help_text = "Title, or a task's or session's id"
    sortable_by = ("id", "progress", "tokens")
    ordering = ("-id",)
    actions = ("cancel",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[SubagentExecution]:
        # No joins: with one, a sorted list would look up the child of every row in the table.
        children = Prefetch("child", with_worker_state(Session.objects.select_related("user")))
        return super().get_queryset(request).defer(*LONG_TEXTS, "note").prefetch_related(children)

    def get_paginator(self, *args: Any, **options: Any) -> Paginator:
        """For the whole list. Counted as it is, it would have every row read to its last column."""
        paginator, rows = super().get_paginator(*args, **options), SubagentExecution._base_manager
        rewound = rows.filter(parent_id__in=Rewind.objects.values("session_id"), rewound_by__isnull=False)
        vars(paginator)["count"] = rows.count() - rewound.count()
        return paginator

    @admin.display(description="Title")
    def name(self, execution: SubagentExecution) -> str:
        return cells.stacked(execution.title, f"{execution.agent_type}, {execution.child.user}")

    @admin.display(description="Status")
    def state(self, execution: SubagentExecution) -> str:
        cause = execution.is_running and awaited(execution.child)
        doing = f"waits for {cause}" if cause else execution.current_tool
        return cells.stacked(cells.badge(execution.status), doing)

    def delivery(self, execution: SubagentExecution) -> str:
        return cells.stacked(cells.badge(execution.delivery_status), "not read yet" * execution.unread)

    @admin.display(ordering="total_rounds")
    def progress(self, execution: SubagentExecution) -> str:
        rounds, calls = execution.total_rounds, execution.total_tool_calls
        return cells.stacked(counted(rounds, "round"), counted(calls, "tool call"))

    @admin.display(ordering="total_prompt_tokens")
    def tokens(self, execution: SubagentExecution) -> str:
        return cells.usage(execution)

    @admin.display(description="Elapsed")
    def time(self, execution: SubagentExecution) -> str:
        elapsed = (execution.ended_at or timezone.now()) - execution.created_at
        activity = f"active {cells.ago(execution.child.active_at)}" if execution.is_running else ""
        return cells.stacked(cells.duration(elapsed.total_seconds()), activity)

    @admin.display(description="Worker")
    def held_by(self, execution: SubagentExecution) -> str:
        child = execution.child
        recoveries = f"recoveries: {child.recoveries}" if child.recoveries else ""
        return cells.stacked(cells.worker_link(child.worker if execution.is_running else ""), recoveries)

    def sessions(self, execution: SubagentExecution) -> str:
        parent = cells.link(cells.row_url(Session, execution.parent_id), f"Parent #{execution.parent_id}")
        child = cells.link(cells.row_url(Session, execution.child_id), f"Child #{execution.child_id}")
        return format_html('<span class="op-stack">{}{}</span>', parent, child)

    def describe(self, request: HttpRequest, execution: SubagentExecution) -> Json:
        execution.refresh_from_db(fields=[*LONG_TEXTS, "note"])
        siblings = cells.list_url(SubagentExecution, parent__id__exact=execution.parent_id)
        facts = {
            "Status": self.state(execution),
            "Delivery": self.delivery(execution),
            "Task id and kind": f"#{execution.pk}, {execution.invocation_type.lower()}",
            "Role": execution.agent_type,
            "User": cells.row_link(execution.child.user),
            "Sessions": self.sessions(execution),
            "Progress": self.progress(execution),
            "Tokens": self.tokens(execution),
            "Elapsed": self.time(execution),
            "Started": cells.moment(execution.created_at),
            "Ended": cells.moment(execution.ended_at),
            "Worker": self.held_by(execution),
            "Related": cells.link(siblings, "Its parent's executions"),
        }
        texts = {
            "Task": execution.task,
            "Result": execution.result,
            "Latest output": not execution.result and execution.latest_output,
            "Its files": execution.note,
        }
        if execution.is_workflow:
            facts |= _facts_of_workflow(execution.child_id)
            texts["Task"] = Workflow.objects.values_list("script", flat=True).get(pk=execution.child_id)
        buttons = {"cancel": "Cancel execution"} if execution.is_running else {}
        return {"facts": facts, "texts": texts, "buttons": buttons, "live": execution.is_running}

    @admin.action(description="Cancel selected executions")
    def cancel(self, request: HttpRequest, executions: QuerySet[SubagentExecution]) -> None:
        self.apply(request, executions.filter(ended_at=None), _cancel, "Cancelled")
