"""REST for approvals: the open questions of a session, and their answers."""

from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from ninja import Body, Query, Router
from pydantic import Field

from sessions_app.actions import approvals
from sessions_app.api.schemas import In, Out, Page, TextOrNull
from sessions_app.models import Approval
from sessions_app.tooling.approval import ApprovalReason, Grant

from .common import ERRORS, Paging, answer, own_session, user_of
from .paging import bulky_page

router = Router(tags=["approvals"])


class DecisionIn(In):
    approve: bool = Field(strict=True)
    remember: bool = Field(
        False, description="Allow its `hosts` and `grant` for the session and its children."
    )
    reason: str | None = Field(None, description="Why it is denied. The model reads it.")


class ApprovalOut(Out):
    id: int
    session_id: int
    tool: str
    arguments: dict[str, Any]
    cause: ApprovalReason
    reason: str = Field(description="The cause, as a sentence.")
    preview: str = Field(description="The diff that a write would make.")
    hosts: list[str] = Field(description="Those that it asks for, and that are not allowed yet.")
    grant: Grant | None = Field(description="What `remember` would allow, beside the hosts.")
    waiting_calls: int = Field(description="How many calls ask this, and wait.")
    needs_admin: bool
    state: Approval.State
    denial_reason: TextOrNull


@router.get("/sessions/{int:session_id}/approvals", response={200: Page[ApprovalOut], **ERRORS})
def list_approvals(request: HttpRequest, session_id: int, paging: Query[Paging]) -> HttpResponseBase:
    """The open ones. Calls that ask the same are listed once."""
    questions = Approval.objects.questions(own_session(request, session_id))
    return bulky_page(ApprovalOut, questions.with_waiting_calls(), paging)


@router.post("/approvals/{int:approval_id}", response={200: ApprovalOut, **ERRORS})
def decide(request: HttpRequest, approval_id: int, body: Body[DecisionIn]) -> HttpResponse:
    """The first answer stands. Repeating it is accepted, and contradicting it is 409."""
    approval = approvals.find(user_of(request), approval_id)
    approvals.decide(approval, user_of(request), **body.model_dump())
    return answer(ApprovalOut, approval)
