"""Taking back an undo: the files get its edits again, and the log credits them to their authors again."""

import time

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.changes import Reversal

from . import edit_log, plans, undo_records
from .edit_log import Edit, Step
from .reverting import Reverting
from .store import Store
from .undo_records import UndoRecord
from .undoing import NOBODY, changes_to, refuse_clashes


def redo(store: Store, folder: Folder, undo_key: str) -> Reversal:
    """Take back the undo with this key, once, or raise WorkspaceError and change nothing."""
    if not (record := undo_records.load(store, undo_key)):
        raise WorkspaceError("The workspace has no record of that undo any more.")
    if not record.is_redone:
        reverting = Reverting(store, folder, record.steps)
        reverting.fit_folders()
        refuse_clashes(reverting, "redone")
        plan = plans.Plan("", dict(reverting.steps))
        plan.add_missing_folders(folder)
        _credit_again(store, plan, record)
        record = UndoRecord(reverting.touched(), [], record.erased, [], [], is_redone=True)
        plan.facts = undo_records.as_fact(undo_key, record)
        reverting.keep_moved_files()
        plans.carry_out(store, folder, plan)
        undo_records.release_contents(store, undo_key)
    return {"redoable": False, "touched": record.touched, "changes": changes_to(store, record.erased)}


def _credit_again(store: Store, plan: plans.Plan, record: UndoRecord) -> None:
    """Put back each path's log as it was. If that has moved on since the undo, add the edits to its end."""
    rebased, remaining = edit_log.by_path(record.rebased), edit_log.by_path(record.remaining)
    undone = {step.path for step in record.steps}
    for path, erased in edit_log.by_path(record.erased).items():
        if path in undone and path not in plan.steps:
            continue  # someone has made the same change since, or the file is ignored and stays as it is
        log = edit_log.of_path(store, path)
        if {edit._replace(id=None) for edit in log} == {
            edit._replace(id=None) for edit in remaining.get(path, [])
        }:
            changed = {(edit.key, edit.ended) for edit in rebased.get(path, [])}
            plan.erase += [e.id for e in log if e.author == NOBODY or (e.key, e.ended) in changed]
            plan.insert += [*erased, *rebased.get(path, [])]
        elif path in plan.steps:
            plan.insert += _replayed(store, erased, plan.steps[path])


def _replayed(store: Store, edits: list[Edit], step: Step) -> list[Edit]:
    """Return the edits as if they were made now, so that together they take this step."""
    replayed, version = [], step[0]
    for edit in edits:
        after = step[1] if edit is edits[-1] else store.merge(edit.before, version, edit.after)
        if after is not None and after != version:
            now = time.time_ns()
            replayed.append(edit._replace(before=version, after=after, began=now, ended=now))
            version = after
    return replayed
