"""Saving what a workspace reports of a session's changes to files. All need the session's lock."""

from itertools import islice

from sessions_app.common.strings import storable
from sessions_app.models import FileChange, Session
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.changes import Change

PATHS_PER_QUERY = 500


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
