from django.http import HttpRequest, HttpResponseBase
from ninja import Body, Query, Router, Status

from sessions_app.api.common import ERRORS, Paging, own_session
from sessions_app.api.paging import bulky_page
from sessions_app.api.schemas import Page
from sessions_app.common.strings import Json
from sessions_app.workspace.types.merges import Decision, is_settled

from .actions import decisions
from .models import Invocation
from .schemas import ExecutionOut, MergeIn, MergeOut
from .workflows.api import router as workflows_router

router = Router(tags=["subagents"])
router.add_router("", workflows_router)


@router.get("/sessions/{int:session_id}/subagents", response={200: Page[ExecutionOut], **ERRORS})
def list_subagents(request: HttpRequest, session_id: int, paging: Query[Paging]) -> HttpResponseBase:
    executions = own_session(request, session_id).executions.defer("result", "latest_output")
    return bulky_page(
        ExecutionOut, executions.exclude(invocation_type=Invocation.SCRIPT).order_by("id"), paging
    )


@router.post("/sessions/{int:session_id}/merge", response={200: MergeOut, 202: MergeOut, **ERRORS})
def merge_work(request: HttpRequest, session_id: int, body: Body[MergeIn] = MergeIn()) -> Status[Json]:  # noqa: B008
    """Take a subagent's unmerged work into the workspace.

    A conflict or a failed check is 409, and changes nothing. 202 says that the check is still running.
    """
    decision: Decision = "merge_with_markers" if body.markers else "merge"
    merge, notes = decisions.decide(own_session(request, session_id), decision, check=body.check)
    return Status(200 if is_settled(merge) else 202, {**merge, "notes": notes})


@router.post("/sessions/{int:session_id}/drop", response={200: MergeOut, **ERRORS})
def drop_work(request: HttpRequest, session_id: int) -> Json:
    """Give up a subagent's unmerged work."""
    merge, notes = decisions.decide(own_session(request, session_id), "drop")
    return {**merge, "notes": notes}
