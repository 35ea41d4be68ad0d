"""Saving the progress of tool calls. All need the session's lock."""

from sessions_app.llm.types import ToolCall
from sessions_app.models import Message, Role, Session
from sessions_app.models.formats import (
    LooseEnd,
    OpenCall,
    PrivateFields,
)
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.changes import Change
from sessions_app.workspace.types.outcomes import Outcome

from .attachments import NamedPart, attach
from .file_changes import record_changes
from .messages import answer_call, new_message


def open_own_call(tx: Tx, session: Session, call: ToolCall) -> OpenCall:
    """Open a call that Retinue makes itself, unless it is open already, and say how far it has got.

    People see it like any other call. The model sees neither it nor its result.
    """
    if call["id"] not in session.open_calls:
        session.open_calls[call["id"]] = OpenCall(tool=call["name"], position=None)
        tx.show(session, new_message(tx, session, Role.ASSISTANT, "", tool_calls=[call]))
    return session.open_calls[call["id"]].copy()


def start_call(tx: Tx, session: Session, call_id: str, key: str) -> OpenCall:
    """Mark a call with effects as started. This is committed before it runs, so that no one runs it again."""
    call, root = session.open_calls[call_id], tx.root(session)
    call["started"], call["family"], call["checkpoint"] = key, root.uid, root.checkpoint
    session.active_at = tx.now
    return call.copy()


def save_outcome(tx: Tx, session: Session, call_id: str, outcome: Outcome) -> list[Message]:
    record_changes(tx, session, outcome["changes"], bool(session.copy))
    private: PrivateFields = {"seen": outcome["seen"]} if outcome["seen"] else {}
    message = answer_call(tx, session, call_id, outcome["text"], outcome["failed"], private)
    attach(session, message, [NamedPart("picture", picture) for picture in outcome.get("pictures", ())])
    if refused := outcome.get("refused_hosts"):
        message.metadata["refused_hosts"] = refused
    if exit_code := outcome.get("exit_code"):
        message.metadata["exit_code"] = exit_code
    return [message]


def finish_loose_end(tx: Tx, session: Session, loose_end: LooseEnd, changes: list[Change]) -> None:
    session.loose_ends.remove(loose_end)
    record_changes(tx, session, changes, bool(session.copy))
