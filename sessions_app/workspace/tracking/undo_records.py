"""What is saved of each undo, so that it happens once for its key and can be redone."""

import json
from typing import NamedTuple

from sessions_app.workspace.types.changes import Touched

from .edit_log import Edit
from .store import Store

RECORD, AUTHORS = "undo record ", "undo authors "  # the names of facts, less the undo's key


class UndoRecord(NamedTuple):
    touched: Touched  # by the undo, or by its redo once there has been one
    steps: list[Edit]  # what it did to the files
    erased: list[Edit]  # the edits that it took out of the log
    rebased: list[Edit]  # others' edits that it changed, as they were
    remaining: list[Edit]  # all edits to the same paths, as it left them
    is_redone: bool = False


def as_fact(key: str, record: UndoRecord) -> dict[str, str | None]:
    return {RECORD + key: json.dumps(record)}


def authors_fact(key: str, authors: list[str]) -> dict[str, str | None]:
    return {AUTHORS + key: json.dumps(authors)}


def load(store: Store, key: str) -> UndoRecord | None:
    if not (saved := store.fact(RECORD + key)):
        return None
    touched, *lists, is_redone = json.loads(saved)
    steps, erased, rebased, remaining = ([Edit(*edit) for edit in edits] for edits in lists)
    return UndoRecord(touched, steps, erased, rebased, remaining, is_redone)


def hold_contents(store: Store, key: str, record: UndoRecord) -> None:
    edits = (*record.steps, *record.erased, *record.rebased)
    store.hold(RECORD + key, {side for edit in edits for side in (edit.before, edit.after)})


def release_contents(store: Store, key: str) -> None:
    store.release(RECORD + key)


def forget(store: Store, authors: list[str]) -> None:
    """Drop the undos that covered any of these authors."""
    for name, covered in store.sql(
        "SELECT name, value FROM facts WHERE name GLOB ?", [f"{AUTHORS}*"]
    ).fetchall():
        if not set(authors).isdisjoint(json.loads(covered)):
            release_contents(store, key := name.removeprefix(AUTHORS))
            store.set_fact(RECORD + key, None)
            store.set_fact(name, None)
