"""A workflow's totals, on its card and in its tab's heading."""

from collections import Counter
from typing import Any

from django import template

from subagents_app.models import Status
from subagents_app.workflows.progress import progress_of

register = template.Library()


@register.inclusion_tag("session/workflow_totals.html")
def workflow_totals(session_id: int) -> dict[str, Any]:
    progress = progress_of(session_id)
    tasks = sum(map(Counter, progress.stages.values()), Counter[str]())
    return {"progress": progress, "failed": tasks[Status.FAILED]}
