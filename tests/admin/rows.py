"""Rows in bulk, for what depends on their number."""

from datetime import timedelta

from django.utils import timezone

from sessions_app.models import Session
from subagents_app.models import SubagentExecution

TASK = "Read the module, list what is untested, and report back with file names and line numbers. " * 5
RESULT = "The module has three untested branches, which are listed below with their causes. " * 12


def family(user, children, first=0):
    """A main session whose children have all completed."""
    now = timezone.now()
    common = {"user": user, "workspace": "/srv/project", "model": "openai:scripted", "phase": "COMPLETED"}
    parent = Session.objects.create(title=f"Audit the project, part {first}", **common)
    sessions = Session.objects.bulk_create(
        Session(parent=parent, type="SUBAGENT", title=f"Review module {first + n}", **common)
        for n in range(children)
    )
    SubagentExecution.objects.bulk_create(
        SubagentExecution(
            parent=parent,
            child=child,
            parent_round=1,
            tool_call_id=f"call_{n}",
            first_seq=1,
            title=child.title,
            agent_type="reviewer",
            task=TASK,
            result=RESULT,
            latest_output=RESULT,
            invocation_type="BACKGROUND",
            background=True,
            status="COMPLETED",
            delivery_status="DELIVERED",
            total_rounds=n % 17,
            total_prompt_tokens=n * 131,
            created_at=now - timedelta(seconds=95),
            ended_at=now,
        )
        for n, child in enumerate(sessions)
    )
    return parent
