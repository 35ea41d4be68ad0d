"""Calls that wait for a person's consent."""

from django.contrib.auth.models import User
from django.db.models import Q

from sessions_app.common.errors import Conflict, Forbidden, NotFound
from sessions_app.common.strings import Json
from sessions_app.models import Approval, Mode, Phase, Session
from sessions_app.store.tx import Tx, changing
from sessions_app.tooling.approval import EXPLANATIONS, ApprovalReason

from .scheduling import wake


def request(
    tx: Tx, session: Session, call_id: str, reason: ApprovalReason, arguments: Json, preview: str
) -> None:
    """Ask a person whether an open call may run."""
    call = session.open_calls[call_id]
    approval = Approval(
        session_id=session.pk,
        root_id=session.root_id,
        tool_call_id=call_id,
        tool=call["tool"],
        arguments=arguments,
        reason=EXPLANATIONS[reason],
        preview=preview,
        needs_admin=reason is ApprovalReason.NO_SANDBOX and session.execution_mode == Mode.CLOUD,
    )
    tx.insert([approval])
    call["asked"] = reason
    frame = {
        "approvalId": approval.pk,
        "tool": approval.tool,
        "arguments": approval.arguments,
        "reason": approval.reason,
        "parentId": session.parent_id,
    }
    tx.emit(session, "approval_requested", frame)


def find(user: User, approval_id: int) -> Approval:
    """One of the user's own or, for an admin, any that needs one."""
    own = Q(session__user=user)
    theirs = Approval.objects.filter(own | Q(needs_admin=True) if user.is_staff else own)
    if approval := theirs.select_related("session").filter(pk=approval_id).first():
        return approval
    raise NotFound("No such approval.")


def decide(approval: Approval, user: User, approve: bool) -> None:
    """The first answer stands. Repeating it changes nothing, and contradicting it is refused."""
    if approve and approval.needs_admin and not user.is_staff:
        raise Forbidden("This server has no sandbox, so only an admin can approve a command.")
    state = Approval.State.APPROVED if approve else Approval.State.DENIED
    with changing(approval.session) as (tx, session):
        if not Approval.objects.filter(pk=approval.pk, state="OPEN").update(state=state, decided_by=user):
            approval.refresh_from_db()
            if approval.state != state:
                raise Conflict(f"This request was already {approval.state.lower()}.")
            return
        approval.state = state
        session.open_calls[approval.tool_call_id]["approved"] = approve
        tx.emit(session, "approval_resolved", {"approvalId": approval.pk, "state": state})
        wake(tx, session, Phase.RESUMING)
