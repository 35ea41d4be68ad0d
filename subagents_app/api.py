from django.http import HttpRequest, HttpResponseBase
from ninja import Query, Router

from sessions_app.api.common import ERRORS, Paging, own_session
from sessions_app.api.paging import bulky_page
from sessions_app.api.schemas import Page

from .schemas import ExecutionOut

router = Router(tags=["subagents"])


@router.get("/sessions/{int:session_id}/subagents", response={200: Page[ExecutionOut], **ERRORS})
def list_subagents(request: HttpRequest, session_id: int, paging: Query[Paging]) -> HttpResponseBase:
    executions = own_session(request, session_id).executions.defer("result", "latest_output")
    return bulky_page(ExecutionOut, executions.order_by("id"), paging)
