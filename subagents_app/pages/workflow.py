"""The top of a workflow's tab: its script, its spend, and its agents by stage, with failures first."""

import re
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Case, Value, When
from django.db.models.functions import Substr

from sessions_app.models import Session
from sessions_app.models.fields import Text
from subagents_app.models import Status, Workflow
from subagents_app.workflows.progress import progress_of

from .steps import as_text, state_of_task

AGENTS_A_PAGE, STAGES_SHOWN = 12, 30
CAUSE_LENGTH, RESULT_LENGTH = 200, 20_000
WORST_FIRST = (Status.FAILED, Status.CANCELLED, Status.RECOVERING, Status.RUNNING, Status.COMPLETED)


def workflow_panel(session: Session, page_number: int, stage: str | None) -> dict[str, Any]:
    """With a `stage`, only its agents are listed."""
    workflow = Workflow.objects.select_related("execution").defer("snapshot", "args").get(pk=session.pk)
    progress = progress_of(session.pk)
    rank = Case(*(When(status=status, then=Value(n)) for n, status in enumerate(WORST_FIRST)))
    cause = Case(
        When(status=Status.FAILED, then=Substr("result", 1, CAUSE_LENGTH)),
        default=Value(""),
        output_field=Text(),
    )
    tasks = session.workflow_tasks.all() if stage is None else session.workflow_tasks.filter(stage=stage)
    # Only ids are sorted, as that reads every row.
    page = Paginator(tasks.order_by(rank, "id").values_list("id", flat=True), AGENTS_A_PAGE).get_page(
        page_number
    )
    shown = tasks.select_related("child").defer("task", "result", "latest_output").annotate(cause=cause)
    agents = shown.filter(pk__in=list(page)).order_by(rank, "id")
    fence = "`" * (1 + max(2, *map(len, re.findall("`*", workflow.script))))
    return {
        "script": f"{fence}python\n{workflow.script.strip()}\n{fence}",
        "progress": progress,
        "stages": [
            (name, [(status, counts[status]) for status in WORST_FIRST if status in counts])
            for name, counts in list(progress.stages.items())[:STAGES_SHOWN]
        ],
        "more_stages": max(0, len(progress.stages) - STAGES_SHOWN),
        "stage": stage,
        "page": page,
        "agents": [(task, *state_of_task(task)) for task in agents],
        "result": as_text(workflow.execution.value)[:RESULT_LENGTH] if session.phase == "COMPLETED" else "",
    }
