"""Asking a person whether a call may run, and acting on the answer."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import orjson
from django.contrib.auth.models import User
from django.db.models import Q

from sessions_app.common.errors import Conflict, Forbidden, NotFound, Rejected
from sessions_app.common.hosts import missing_entries, private_entries
from sessions_app.common.strings import Json, storable
from sessions_app.models import Approval, Mode, Phase, Session
from sessions_app.store.tx import Tx, changing
from sessions_app.tooling.approval import EXPLANATIONS, ApprovalReason, Grant
from sessions_app.tooling.grants import is_granted

from . import webhooks
from .allowed_hosts import all_allowed, checked_entries
from .scheduling import wake

LONGEST_REASON = 4000
UNCONFINED = (ApprovalReason.NETWORK, ApprovalReason.NO_SANDBOX)
ONLY_AN_ADMIN = (
    "Only an admin can approve this, as it would reach the server's own network or run with no sandbox."
)


class Needs(NamedTuple):
    """What a call needs beyond its session's permission level."""

    cause: ApprovalReason  # HOSTS if it needs nothing but them
    grant: Grant | None  # the narrowest that would settle any other cause
    hosts: list[str]

    def unmet(self, allowed_hosts: list[str], grants: list[Grant]) -> "Needs | None":
        """What is left to ask for, in a session that allows those hosts and has those grants."""
        hosts = missing_entries(self.hosts, all_allowed(allowed_hosts))
        if self.cause != ApprovalReason.HOSTS and not is_granted(self.grant, grants):
            return Needs(self.cause, self.grant, hosts)
        return Needs(ApprovalReason.HOSTS, None, hosts) if hosts else None


def request(tx: Tx, session: Session, call_id: str, needs: Needs, arguments: Json, preview: str) -> bool:
    """Ask a person whether an open call may run. False if the session has come to allow it meanwhile."""
    root, call = tx.root(session), session.open_calls[call_id]
    if not (unmet := needs.unmet(root.allowed_hosts, root.grants)):
        return False
    only_hosts = unmet.cause == ApprovalReason.HOSTS
    asked = sorted(unmet.hosts) if only_hosts else [call["tool"], arguments, preview, *unmet]
    leaves_sandbox = unmet.cause in UNCONFINED or bool(private_entries(unmet.hosts))
    approval = Approval(
        session_id=session.pk,
        root_id=root.pk,
        tool_call_id=call_id,
        tool=call["tool"],
        arguments=arguments,
        cause=unmet.cause.value,
        reason=EXPLANATIONS[unmet.cause],
        preview=preview,
        hosts=unmet.hosts,
        grant_needed=unmet.grant,
        question=hashlib.blake2b(
            orjson.dumps(asked, option=orjson.OPT_SORT_KEYS), digest_size=16
        ).hexdigest(),
        needs_admin=leaves_sandbox and session.execution_mode == Mode.CLOUD,
    )
    approval.is_repeat = approval.same_question().exists()
    tx.insert([approval])
    webhooks.approval_requested(tx, session, approval)
    call["asked"], call["asked_hosts"] = unmet.cause, unmet.hosts
    if not approval.is_repeat:
        _announce(tx, approval)
    return True


def find(user: User, approval_id: int) -> Approval:
    """One of the user's own or, for an admin, any that needs one."""
    own = Q(session__user=user)
    theirs = Approval.objects.filter(own | Q(needs_admin=True) if user.is_staff else own)
    if approval := theirs.select_related("session").filter(pk=approval_id).first():
        return approval
    raise NotFound("No such approval.")


def approved_preview(session: Session, call_id: str) -> str | None:
    """The preview that was shown for a call that is approved, or None if nobody was asked."""
    approved = session.approvals.filter(tool_call_id=call_id, state=Approval.State.APPROVED)
    return approved.order_by("id").values_list("preview", flat=True).last()


def decide(
    approval: Approval, user: User, approve: bool, remember: bool = False, reason: str | None = None
) -> None:
    """Answer an approval, and the others that ask the same.

    The first answer stands. Repeating it changes nothing, and contradicting it is refused.
    """
    if approve and approval.needs_admin and not user.is_staff:
        raise Forbidden(ONLY_AN_ADMIN)
    if remember and not approve:
        raise Rejected("Only an approval can be remembered, not a denial.")
    state = Approval.State.APPROVED if approve else Approval.State.DENIED
    with changing(approval.session) as (tx, session):
        approval.refresh_from_db(fields=["state", "denial_reason"])
        if approval.state != Approval.State.OPEN:
            if approval.state != state:
                raise Conflict(f"This request was already {approval.state.lower()}.")
            return
        answered = list(approval.same_question().defer("preview"))
        if approve:  # calls that differ can share a question about hosts, but only one of them was shown
            answered = [each for each in answered if _is_same_call(each, approval)]
        else:
            approval.denial_reason = storable((reason or "").strip()[:LONGEST_REASON])
        if remember:
            _remember(tx.root(session), approval)
            answered += _now_allowed(tx.root(session))
        _answer(tx, answered, user, approve, approval.denial_reason)
        approval.state = state


def deny_with_message(user: User, approval_id: int, text: str) -> None:
    """Deny the approval that was on show when a person typed a message, if it is still open."""
    with suppress(Conflict, NotFound):
        decide(find(user, approval_id), user, False, reason=text)


def set_allowed_hosts(tx: Tx, root: Session, user: User, entries: list[str]) -> None:
    """Replace a session's allowed hosts, and approve the calls that waited for them. Needs its lock."""
    root.allowed_hosts = checked_entries(user, root.execution_mode, entries, already=root.allowed_hosts)
    _answer(tx, _now_allowed(root), user, True)


def withdraw(tx: Tx, session: Session) -> None:
    """Close the open approval of a session that is stopping. Needs its lock and its root's."""
    _close(tx, list(session.approvals.filter(state=Approval.State.OPEN)), state=Approval.State.WITHDRAWN)


def _is_same_call(one: Approval, other: Approval) -> bool:
    return (one.tool, one.arguments) == (other.tool, other.arguments)


def _remember(root: Session, approval: Approval) -> None:
    root.allowed_hosts = list(dict.fromkeys([*root.allowed_hosts, *approval.hosts]))
    if approval.grant and approval.grant not in root.grants:
        root.grants = [*root.grants, approval.grant]


def _now_allowed(root: Session) -> list[Approval]:
    waiting = Approval.objects.open().filter(root_id=root.pk).defer("arguments", "preview")
    return [
        each
        for each in waiting
        if not Needs(ApprovalReason(each.cause), each.grant_needed, each.hosts).unmet(
            root.allowed_hosts, root.grants
        )
    ]


def _answer(tx: Tx, answered: Iterable[Approval], user: User, approve: bool, reason: str = "") -> None:
    approvals = list(dict.fromkeys(answered))
    state = Approval.State.APPROVED if approve else Approval.State.DENIED
    tx.lock(approval.session_id for approval in approvals)
    _close(tx, approvals, state=state, decided_by=user, denial_reason=reason)
    for approval in approvals:
        session = tx.session(approval.session_id)
        call = session.open_calls[approval.tool_call_id]
        call["approved"] = approve
        if reason:
            call["denial"] = reason
        wake(tx, session, Phase.RESUMING)


def _close(tx: Tx, approvals: list[Approval], *, state: Approval.State, **fields: object) -> None:
    """Save the approvals' new state. Where others still ask the same, the oldest of those is shown next."""
    Approval.objects.filter(pk__in=[each.pk for each in approvals]).update(state=state, **fields)
    resolved = [each for each in approvals if not each.is_repeat]
    alike = {
        "root_id__in": {each.root_id for each in resolved},
        "question__in": {e.question for e in resolved},
    }
    still_asked = set(Approval.objects.open().filter(**alike).values_list("question", flat=True))
    for shown in resolved:
        session = tx.session(shown.session_id)
        tx.emit(session, "approval_resolved", {"approvalId": shown.pk, "state": state})
        # A cancelled session's children are all about to stop, so their questions are not worth showing.
        shows_next = shown.question in still_asked and tx.root(session).phase != Phase.CANCELLED
        if shows_next and (following := shown.same_question().first()):
            Approval.objects.filter(pk=following.pk).update(is_repeat=False)
            _announce(tx, following)


def _announce(tx: Tx, approval: Approval) -> None:
    session = tx.session(approval.session_id)
    frame = {
        "approvalId": approval.pk,
        "tool": approval.tool,
        "arguments": approval.arguments,
        "cause": approval.cause,
        "reason": approval.reason,
        "hosts": approval.hosts,
        "grant": approval.grant,
        "needsAdmin": approval.needs_admin,
        "parentId": session.parent_id,
    }
    tx.emit(session, "approval_requested", frame)
