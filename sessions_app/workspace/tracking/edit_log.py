"""Who changed what: every edit, in the order in which they ended."""

import json
import os
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sessions_app.workspace.files.versions import as_file

from .store import Store

ABSORBED_IF_SAME = ("author", "checkpoint", "uncertain", "ignored")

Step = tuple[str, str]  # the versions before and after


class Edit(NamedTuple):
    id: int | None  # None until it is recorded
    copy: str
    author: str
    key: str  # of the call that made it
    path: str
    before: str
    after: str
    uncertain: bool = False
    # The outermost ignored path or git folder that holds what a command changed. That is for undo alone.
    ignored: str = ""
    moved: bool = False  # it is one half of an ignored file's move
    checkpoint: int = 0  # of the author's family at the time
    began: int = 0  # in nanoseconds
    ended: int = 0

    @property
    def is_overflow(self) -> bool:
        """Whether it stands for a folder's unrecorded changes. Its `after` is NOT_KEPT or TOO_MANY_NEW."""
        return self.path.endswith("/")


class Standing(NamedTuple):
    """Where in its conversation an author is."""

    family: str  # the author whose undo covers this one: its parent, or itself
    checkpoint: int  # stands for the user's latest message that the family has read, and only ever grows


def standing_of(store: Store, author: str) -> Standing:
    row = store.sql("SELECT family, checkpoint FROM authors WHERE author = ?", [author]).fetchone()
    return Standing(*row) if row else Standing("", 0)


def set_standing(store: Store, author: str, standing: Standing) -> None:
    store.sql("REPLACE INTO authors VALUES (?, ?, ?)", [author, *standing])


def record(store: Store, edits: Iterable[Edit]) -> None:
    """Add new edits under their authors' checkpoints. One that has an id replaces the edit with that id."""
    checkpoints: dict[str, int] = {}
    for edit in edits:
        if edit.id is None:
            if edit.author not in checkpoints:
                checkpoints[edit.author] = standing_of(store, edit.author).checkpoint
            ended = edit.ended or time.time_ns()
            edit = edit._replace(checkpoint=checkpoints[edit.author], began=edit.began or ended, ended=ended)
            edit = _absorbing_last(store, edit)
        insert(store, edit)


def insert(store: Store, edit: Edit) -> None:
    row = edit._replace(path=os.fsencode(edit.path), ignored=os.fsencode(edit.ignored))  # type: ignore[arg-type]
    store.sql(f"REPLACE INTO edits VALUES ({','.join('?' * len(row))})", row)


def _absorbing_last(store: Store, edit: Edit) -> Edit:
    """Join an edit to the like one that it follows on from, so that the content between need not be kept."""
    latest = "id = (SELECT id FROM edits WHERE path = ? AND copy = ? ORDER BY ended DESC, id DESC LIMIT 1)"
    for last in select(store, latest, os.fsencode(edit.path), edit.copy):
        follows = last.after == edit.before and last.ended <= edit.began
        alike = all(getattr(last, name) == getattr(edit, name) for name in ABSORBED_IF_SAME)
        # An edit with a file on neither side is never reported, so it could not say that one is gone again.
        if (
            follows
            and alike
            and not (last.moved or edit.moved)
            and (as_file(last.before) or as_file(edit.after))
        ):
            return edit._replace(id=last.id, before=last.before, began=last.began)
    return edit


def forget(store: Store, author: str) -> None:
    for table in ("edits", "authors"):
        store.sql(f"DELETE FROM {table} WHERE author = ?", [author])


def drop_copy(store: Store, copy: str) -> None:
    store.sql("DELETE FROM edits WHERE copy = ?", [copy])


def select(store: Store, condition: str, *values: str | bytes | int) -> list[Edit]:
    rows = store.sql(f"SELECT * FROM edits WHERE {condition} ORDER BY ended, id", values)
    return [
        Edit._make((*row[:4], os.fsdecode(row[4]), *row[5:8], os.fsdecode(row[8]), *row[9:])) for row in rows
    ]


def of_authors(store: Store, authors: Sequence[str]) -> list[Edit]:
    """Return these authors' edits to the workspace itself."""
    return select(store, "copy = '' AND author IN (SELECT value FROM json_each(?))", json.dumps(authors))


def of_path(store: Store, path: str) -> list[Edit]:
    """Return everyone's edits to a path in the workspace itself."""
    return select(store, "path = ? AND copy = ''", os.fsencode(path))


def of_ignore_rules(store: Store) -> list[Edit]:
    """Return everyone's edits to the .gitignore files of the workspace itself."""
    return select(store, "copy = '' AND substr(path, -10) = CAST('.gitignore' AS BLOB)")


def mark_uncertain(store: Store, copy: str, author: str, path: str, since: int) -> None:
    """Mark the author's edits to a path that ended after that time."""
    condition = "path = ? AND copy = ? AND ended > ? AND author = ?"
    store.sql(f"UPDATE edits SET uncertain = 1 WHERE {condition}", [os.fsencode(path), copy, since, author])


def by_path(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    grouped: dict[str, list[Edit]] = {}
    for edit in edits:
        grouped.setdefault(edit.path, []).append(edit)
    return grouped


def runs(edits: Sequence[Edit]) -> list[Step]:
    """Return one path's edits as steps, joined where nobody else came between, or they overlapped."""
    joined: list[Edit] = []
    for edit in edits:
        while joined and (joined[-1].after == edit.before or joined[-1].ended > edit.began):
            if (earlier := joined.pop()).began <= edit.began:
                edit = edit._replace(before=earlier.before, began=earlier.began)
                break
        joined.append(edit)
    return [(edit.before, edit.after) for edit in joined if edit.before != edit.after]
