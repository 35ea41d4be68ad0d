"""Saving what a workspace reports of a session's changes to files. All need the session's lock."""

from collections.abc import Collection

from django.db.models import QuerySet

from sessions_app.common.strings import storable
from sessions_app.models import FileChange, Session
from sessions_app.store.rows import table
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.changes import Change, Totals

ROWS_PER_QUERY = 500
MOST_FRAMES = 1000  # for one call. The last of them says how many more paths changed.


def record_changes(tx: Tx, session: Session, changes: list[Change], unmerged: bool = False) -> None:
    """Replace what was known of the session's work on each of these paths, and tell its subscribers."""
    if not changes:
        return
    unsaved = [change for change in changes if "is_saved" not in change]
    told = [*record_rows(tx, session, unsaved, unmerged).values()]
    told += (change for change in changes if "is_saved" in change)
    for number, change in enumerate(told[:MOST_FRAMES], 1):
        frame = {
            "path": storable(change["path"]),
            "type": change["type"],
            "linesAdded": change["lines_added"],
            "linesDeleted": change["lines_deleted"],
        }
        more = {"more": len(told) - number} if len(told) > number == MOST_FRAMES else {}
        tx.emit(session, "file_change", frame | more)


def record_rows(tx: Tx, session: Session, changes: list[Change], unmerged: bool) -> dict[str, Change]:
    """Replace the session's rows for these paths. Return, by path, the changes that are worth telling."""
    by_path = {storable(change["path"]): change for change in changes}
    replaced = _delete_rows(tx, session, by_path) if session.has_changes else set()
    told, taken_back = {}, {}
    for path, change in by_path.items():
        if change["type"] != "NONE":
            tx.add(_row(session, path, change, unmerged))
            session.has_changes = tx.root(session).has_changes = True
        elif path not in replaced:
            continue  # a temporary file
        elif totals := change.get("family"):
            taken_back[path] = totals
        told[path] = change
    _update_totals(session, taken_back)
    return told


def forget_unmerged(tx: Tx, session: Session, changes: list[Change]) -> None:
    """Delete the session's unmerged rows, but for those that were saved ahead for these changes."""
    tx.flush(FileChange)
    saved = {storable(change["path"]) for change in changes if "is_saved" in change}
    rows = FileChange.objects.filter(session_id=session.pk, unmerged=True).values_list("id", "path")
    _delete([pk for pk, path in rows if path not in saved])


def _delete_rows(tx: Tx, session: Session, paths: Collection[str]) -> set[str]:
    """Delete the session's rows for these paths, and return the paths that had one."""
    tx.flush(FileChange)
    found = _rows_for(FileChange.objects.filter(session_id=session.pk), paths)
    _delete(list(found))
    return set(found.values())


def _delete(ids: list[int]) -> None:
    for start in range(0, len(ids), ROWS_PER_QUERY):
        FileChange.objects.filter(pk__in=ids[start : start + ROWS_PER_QUERY]).delete()


def _update_totals(session: Session, totals: dict[str, Totals]) -> None:
    """Give the family's other rows for these paths the totals of a change that has no row to hold them."""
    others = FileChange.objects.filter(root_id=session.root_id).exclude(session_id=session.pk)
    for pk, path in _rows_for(others, totals).items() if totals else ():
        FileChange.objects.filter(pk=pk).update(family=totals[path])


def _rows_for(rows: QuerySet[FileChange], paths: Collection[str]) -> dict[int, str]:
    candidates = rows.filter(path__in=paths) if len(paths) <= ROWS_PER_QUERY else rows
    return {pk: path for pk, path in candidates.values_list("id", "path") if path in paths}


def _row(session: Session, path: str, change: Change, unmerged: bool) -> FileChange:
    return table(FileChange).new(
        session_id=session.pk,
        root_id=session.root_id,
        path=path,
        type=change["type"],
        lines_added=change["lines_added"],
        lines_deleted=change["lines_deleted"],
        diff=change["diff"],
        uncertain=change["uncertain"],
        unmerged=unmerged,
        detail=change.get("detail", ""),
        family=change.get("family"),
    )
