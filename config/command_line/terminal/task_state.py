"""How a task stands, read from the same rows as every other view."""

from dataclasses import dataclass

from django.db.models import Q

from sessions_app.actions.messages import last_output
from sessions_app.api.approvals import ApprovalOut
from sessions_app.api.schemas import FileChangeOut, SessionOut
from sessions_app.common.strings import Json
from sessions_app.models import Approval, FileChange, Message, Role, Session
from subagents_app.models import SubagentExecution
from subagents_app.schemas import ExecutionOut

from .denials import Denials

SHOWN = ("title", "status", "total_tool_calls", "current_tool", "created_at", "ended_at")


@dataclass
class Snapshot:
    session: Session
    replies: list[Message]  # the main agent's, since the last snapshot
    executions: list[SubagentExecution]
    approvals: list[Approval]


def take(session_id: int, after_seq: int) -> Snapshot:
    session = Session.objects.get(pk=session_id)
    messages = session.messages.filter(seq__gt=after_seq, seq__lte=session.seq, role=Role.ASSISTANT)
    executions = SubagentExecution.objects.filter(parent=session).only(*SHOWN).order_by("id")
    approvals = Approval.objects.questions(session).select_related("session")
    return Snapshot(session, list(messages.order_by("seq")), list(executions), list(approvals))


def has_loose_ends(session_id: int) -> bool:
    """Whether the files that a stopped command changed, or a stopped child's copy, are yet to be recorded."""
    family = Session.objects.filter(Q(pk=session_id) | Q(parent=session_id, type="SUBAGENT"))
    return any(family.values_list("loose_ends", flat=True))


def answer(session: Session) -> str | None:
    return last_output(session.pk) if session.phase == "COMPLETED" else None


def as_json(session: Session, denials: Denials) -> Json:
    executions = SubagentExecution.objects.filter(parent=session).order_by("id")
    changes = FileChange.objects.of_family(session)
    return SessionOut.from_orm(session).model_dump(mode="json") | {
        "answer": answer(session),
        "denied": [ApprovalOut.from_orm(row).model_dump(mode="json") for row in denials.approvals],
        "refused_hosts": denials.refused_hosts,
        "subagents": [ExecutionOut.from_orm(row).model_dump(mode="json") for row in executions],
        "file_changes": [FileChangeOut.from_orm(row).model_dump(mode="json") for row in changes],
    }
