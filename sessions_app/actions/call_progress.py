"""Saving the progress of tool calls. All need the session's lock."""

from sessions_app.models import Message, Session
from sessions_app.models.formats import (
    LooseEnd,
    PrivateFields,
)
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.changes import Change
from sessions_app.workspace.types.outcomes import Outcome

from .file_changes import record_changes
from .messages import answer_call


def start_call(tx: Tx, session: Session, call_id: str, key: str) -> None:
    """Mark a call with effects as started. This is committed before it runs, so that no one runs it again."""
    session.open_calls[call_id]["started"] = key
    session.active_at = tx.now


def save_outcome(tx: Tx, session: Session, call_id: str, outcome: Outcome) -> list[Message]:
    record_changes(tx, session, outcome["changes"], bool(session.copy))
    private: PrivateFields = {"seen": outcome["seen"]} if outcome["seen"] else {}
    message = answer_call(tx, session, call_id, outcome["text"], outcome["failed"], private)
    if exit_code := outcome.get("exit_code"):
        message.metadata["exit_code"] = exit_code
    return [message]


def finish_loose_end(tx: Tx, session: Session, loose_end: LooseEnd, changes: list[Change]) -> None:
    session.loose_ends.remove(loose_end)
    record_changes(tx, session, changes, bool(session.copy))
