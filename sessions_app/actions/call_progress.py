"""Saving the progress of tool calls, and the file changes that they make. All need the session's lock."""

import re
from itertools import islice

from sessions_app.common.strings import Json, storable
from sessions_app.models import FileChange, Message, Session
from sessions_app.store.tx import Tx
from sessions_app.workspace.types import Change, Outcome

from .messages import answer_call

PATHS_PER_QUERY = 500
EXIT_CODE = re.compile(r"\[exit code (-?\d+)\]$")


def start_call(tx: Tx, session: Session, call_id: str, key: str) -> None:
    """Committed before a call with effects runs, so that no one runs it again."""
    session.open_calls[call_id]["started"] = key
    session.active_at = tx.now


def save_outcome(tx: Tx, session: Session, call_id: str, outcome: Outcome) -> list[Message]:
    record_changes(tx, session, outcome["changes"], bool(session.copy))
    private = {"seen": outcome["seen"]} if outcome["seen"] else {}
    message = answer_call(tx, session, call_id, outcome["text"], outcome["failed"], private)
    if exit_code := exit_code_of(outcome):
        message.metadata["exit_code"] = exit_code
    return [message]


def exit_code_of(outcome: Outcome) -> int:
    found = EXIT_CODE.search(outcome["text"][-20:])
    return int(found[1]) if found else 0


def tie_loose_end(tx: Tx, session: Session, loose_end: Json, changes: list[Change]) -> None:
    session.loose_ends.remove(loose_end)
    record_changes(tx, session, changes, bool(session.copy))


def mark_merged(tx: Tx, session: Session) -> None:
    tx.flush(FileChange)
    FileChange.objects.filter(session_id=session.pk).update(unmerged=False)


def record_changes(tx: Tx, session: Session, changes: list[Change], unmerged: bool = False) -> None:
    """Each change replaces what was known of the session's work on that path."""
    if not changes:
        return
    if session.has_changes:
        tx.flush(FileChange)
        paths = (change["path"] for change in changes)
        while batch := list(islice(paths, PATHS_PER_QUERY)):
            FileChange.objects.filter(session_id=session.pk, path__in=batch).delete()
    session.has_changes = tx.root(session).has_changes = True
    for change in changes:
        path, added, deleted = storable(change["path"]), change["lines_added"], change["lines_deleted"]
        if change["type"] != "NONE":
            row = FileChange(session_id=session.pk, root_id=session.root_id, path=path, type=change["type"])
            row.lines_added, row.lines_deleted = added, deleted
            row.diff, row.uncertain, row.unmerged = change["diff"], change["uncertain"], unmerged
            tx.add(row)
        frame = {"path": path, "type": change["type"], "linesAdded": added, "linesDeleted": deleted}
        tx.emit(session, "file_change", frame)
