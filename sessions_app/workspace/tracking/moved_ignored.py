"""Keeping an ignored file out of diffs after a command has moved it to a path that no rule covers."""

from sessions_app.workspace.files.versions import digest, digest_of

from . import edit_log
from .edit_log import Edit
from .store import Store


def still_ignored(store: Store, edits: list[Edit]) -> list[Edit]:
    """Mark new edits as ignored if they change or move an ignored file that their family has moved."""
    marks = {
        path: mark
        for path, (first, *_) in edit_log.by_path(edits).items()
        if first.before and not (first.ignored or first.copy) and (mark := _mark_of(store, first))
    }
    removed = {(edit.key, digest_of(edit.before)) for edit in edits if edit.path in marks and not edit.after}

    def marked(edit: Edit) -> Edit:
        name = digest_of(edit.after)
        if not edit.before and name not in ("", digest(b"")) and (edit.key, name) in removed:
            marks[edit.path] = edit.ignored or edit.path
            edit = edit._replace(moved=True)
        return edit._replace(ignored=edit.ignored or marks.get(edit.path, ""))

    return list(map(marked, edits)) if marks else edits


def _mark_of(store: Store, edit: Edit) -> str:
    """Return the `ignored` of the move that brought the edit's file to its path, or "" if none did."""
    for earlier in reversed(edit_log.of_path(store, edit.path)):
        if not earlier.after:
            break
        if earlier.moved:
            families = {edit_log.standing_of(store, e.author).family or e.author for e in (earlier, edit)}
            return earlier.ignored if len(families) == 1 else ""
    return ""
