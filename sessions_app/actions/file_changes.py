"""Saving what a workspace reports of a session's changes to files. All need the session's lock."""

from collections.abc import Collection
from itertools import islice

from django.db.models import QuerySet

from sessions_app.common.strings import storable
from sessions_app.models import FileChange, Session
from sessions_app.store.rows import table
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.changes import Change, Totals

ROWS_PER_QUERY = 500
MOST_FRAMES = 1000  # for one call. The last of them says how many more paths changed.


def record_changes(tx: Tx, session: Session, changes: list[Change], unmerged: bool = False) -> None:
    """Replace what was known of the session's work on each of these paths."""
    if not changes:
        return
    by_path = {storable(change["path"]): change for change in changes}
    replaced = _delete_rows(tx, session, by_path) if session.has_changes else set()
    frames, taken_back = [], {}
    for path, change in by_path.items():
        added, deleted = change["lines_added"], change["lines_deleted"]
        if change["type"] != "NONE":
            tx.add(_row(session, path, change, unmerged))
            session.has_changes = tx.root(session).has_changes = True
        elif path not in replaced:
            continue  # a temporary file
        elif totals := change.get("family"):
            taken_back[path] = totals
        frames.append({"path": path, "type": change["type"], "linesAdded": added, "linesDeleted": deleted})
    _update_totals(session, taken_back)
    if len(frames) > MOST_FRAMES:
        frames[MOST_FRAMES - 1]["more"] = len(frames) - MOST_FRAMES
    for frame in frames[:MOST_FRAMES]:
        tx.emit(session, "file_change", frame)


def _delete_rows(tx: Tx, session: Session, paths: Collection[str]) -> set[str]:
    """Delete the session's rows for these paths, and return the paths that had one."""
    tx.flush(FileChange)
    found = _rows_for(FileChange.objects.filter(session_id=session.pk), paths)
    ids = iter(found)
    while batch := list(islice(ids, ROWS_PER_QUERY)):
        FileChange.objects.filter(pk__in=batch).delete()
    return set(found.values())


def _update_totals(session: Session, totals: dict[str, Totals]) -> None:
    """Give the family's other rows for these paths the totals of a change that has no row to hold them."""
    others = FileChange.objects.filter(root_id=session.root_id).exclude(session_id=session.pk)
    for pk, path in _rows_for(others, totals).items() if totals else ():
        FileChange.objects.filter(pk=pk).update(family=totals[path])


def _rows_for(rows: QuerySet[FileChange], paths: Collection[str]) -> dict[int, str]:
    candidates = rows.filter(path__in=paths) if len(paths) <= ROWS_PER_QUERY else rows
    return {pk: path for pk, path in candidates.values_list("id", "path") if path in paths}


def _row(session: Session, path: str, change: Change, unmerged: bool) -> FileChange:
    fields = {
        "session_id": session.pk,
        "root_id": session.root_id,
        "path": path,
        "type": change["type"],
        "lines_added": change["lines_added"],
        "lines_deleted": change["lines_deleted"],
        "diff": change["diff"],
        "uncertain": change["uncertain"],
        "unmerged": unmerged,
        "detail": change.get("detail", ""),
        "family": change.get("family"),
    }
    return table(FileChange).row_of(fields.items())
