from typing import Any

from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from ninja import Query, Router

from sessions_app.api.common import ERRORS, Paging, answer, count_of, own_session
from sessions_app.api.schemas import Out, Page
from subagents_app.models import Status, Workflow

router = Router(tags=["workflows"])


class WorkflowOut(Out):
    workflow_id: int
    child_session_id: int
    title: str
    status: Status
    most_agents: int | None
    agents_started: int
    agents_ended: int
    result: Any
    error: str | None

    @classmethod
    def of(cls, workflow: Workflow) -> "WorkflowOut":
        execution = workflow.execution
        children = workflow.session.workflow_tasks.aggregate(
            ended=Count("child", distinct=True, filter=Q(ended_at__isnull=False))
        )
        return cls(
            workflow_id=execution.pk,
            child_session_id=workflow.pk,
            title=execution.title,
            status=Status(execution.status),
            most_agents=workflow.most_agents,
            agents_started=workflow.agents_started,
            agents_ended=min(workflow.agents_started, children["ended"]),
            result=execution.value if execution.status == Status.COMPLETED else None,
            error=workflow.session.error or None,
        )


@router.get("/sessions/{int:session_id}/workflows", response={200: Page[WorkflowOut], **ERRORS})
def list_workflows(request: HttpRequest, session_id: int, paging: Query[Paging]) -> HttpResponse:
    rows = Workflow.objects.filter(session__parent=own_session(request, session_id), session__rewound_by=None)
    page = rows.order_by("pk").select_related("execution", "session").defer("snapshot", "script", "args")
    items = [WorkflowOut.of(row) for row in page[paging.offset : paging.offset + paging.limit]]
    return answer(Page[WorkflowOut], {"items": items, "count": count_of(rows, paging, len(items))})
