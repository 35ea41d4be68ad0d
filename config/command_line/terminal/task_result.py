"""What `retinue run` prints once its task has ended."""

import json

from sessions_app.actions.messages import last_output
from sessions_app.common.strings import Json
from sessions_app.models import FileChange, Phase, Session
from subagents_app.models import Invocation, SubagentExecution

from .denials import Denials
from .task_start import TaskStart


def answer_of(session: Session, start: TaskStart) -> str | None:
    """The model's answer, or the JSON that a schema or a workflow gives. None unless it completed."""
    if session.phase != Phase.COMPLETED:
        return None
    if start.workflow:
        return json.dumps(session.executions.filter(invocation_type=Invocation.SCRIPT).earliest("id").value)
    answer = last_output(session.pk)
    if start.schema:
        from sessions_app.common.json_schemas import fit

        return json.dumps(json.loads(fit(start.schema, answer)[0]))
    return answer


def as_json(session: Session, answer: str | None, denials: Denials) -> Json:
    # These load the REST framework, which the plain answer does without.
    from sessions_app.api.approvals import ApprovalOut
    from sessions_app.api.schemas import FileChangeOut, SessionOut
    from subagents_app.schemas import ExecutionOut

    executions = SubagentExecution.objects.filter(parent=session).order_by("id")
    changes = FileChange.objects.of_family(session)
    return SessionOut.from_orm(session).model_dump(mode="json") | {
        "answer": answer,
        "denied": [ApprovalOut.from_orm(row).model_dump(mode="json") for row in denials.approvals],
        "refused_hosts": denials.refused_hosts,
        "subagents": [ExecutionOut.from_orm(row).model_dump(mode="json") for row in executions],
        "file_changes": [FileChangeOut.from_orm(row).model_dump(mode="json") for row in changes],
    }
