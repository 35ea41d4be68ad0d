"""Taking some authors' edits back out of the workspace, and keeping everyone else's."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from sessions_app.workspace.files.folder import Folder, parents, shown
from sessions_app.workspace.files.versions import ABSENT, as_file, digest_of
from sessions_app.workspace.git.inner_paths import git_folder_of, ref_name
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.changes import Change, Reversal

from . import edit_log, plans, undo_records
from .edit_log import Edit
from .net_changes import net_changes
from .reverting import Reverting, without
from .store import Store
from .undo_records import UndoRecord

NOBODY = ""  # the author of a folder that was undone while it still held others' files
UNCERTAIN = "You or another agent may have made this change."
MOST_NAMED = 20


class Scope(NamedTuple):
    """Which edits an undo covers."""

    authors: list[str]
    path: str | None = None  # as it is shown
    since: int = 0  # the earliest checkpoint
    include_uncertain: bool = False


def undo(store: Store, folder: Folder, key: str, scope: Scope, *, dry_run: bool = False) -> Reversal:
    """Undo the scope's edits, once for this key, or raise WorkspaceError and change nothing."""
    covered = _covered(store, scope)
    if done := undo_records.load(store, key):
        changes = changes_to(store, [*covered, *done.erased])
        return {"redoable": True, "touched": done.touched, "changes": changes}
    chosen = [edit for edit in covered if edit.checkpoint >= scope.since]
    doubtful = [] if scope.include_uncertain else [edit for edit in chosen if edit.uncertain]
    chosen = [edit for edit in chosen if scope.include_uncertain or not edit.uncertain]
    above = {parent for edit in chosen for parent in parents(edit.path)}
    leftovers = [edit for edit in edit_log.of_authors(store, [NOBODY]) if edit.path in above]
    reverting = Reverting(store, folder, sorted(leftovers + chosen, key=lambda edit: edit.ended))
    rebased = _rebase_later_edits(store, reverting)
    left = _leave_uncertain(reverting, doubtful)
    reverting.fit_folders()
    refuse_clashes(reverting, "undone")
    touched = reverting.touched()
    if dry_run:
        return {"redoable": False, "touched": touched, "changes": []}
    erased = [
        edit
        for path, own in reverting.edits.items()
        if path not in left
        for edit in own
        if not edit.ignored
        or path in reverting.steps
        or reverting.kept.keys().isdisjoint((path, edit.ignored))
    ]
    if erased:
        rebased = {edit: new for edit, new in rebased.items() if edit.path not in left}
        _carry_out(store, folder, key, scope, reverting, erased, rebased)
    return {"redoable": bool(erased), "touched": touched, "changes": changes_to(store, covered)}


def changes_to(store: Store, edits: Iterable[Edit]) -> list[Change]:
    """Return the net changes to these edits' paths, of their authors and of everyone else."""
    edits = list(edits)
    others = (edit for path in {edit.path for edit in edits} for edit in edit_log.of_path(store, path))
    return net_changes(store, [*edits, *others])


def refuse_clashes(reverting: Reverting, verb: str) -> None:
    if not reverting.clashes:
        return
    names = [
        f"git's {ref}" if git_folder_of(path) and (ref := ref_name(path)) else path
        for path in reverting.clashes
    ]
    listed = ", ".join(sorted(map(shown, names))[:MOST_NAMED])
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    raise WorkspaceError(f"Nothing was {verb}, as that would destroy a later edit to {listed}{more}.")


def _covered(store: Store, scope: Scope) -> list[Edit]:
    edits = edit_log.of_authors(store, scope.authors)
    if scope.path is None:
        return edits
    named = [edit for edit in edits if scope.path in (shown(edit.path), edit.ignored and shown(edit.ignored))]
    paths = {part for edit in named for part in (*parents(edit.path), edit.path)}
    return [edit for edit in edits if edit.path in paths]


def _leave_uncertain(reverting: Reverting, doubtful: list[Edit]) -> set[str]:
    """List the uncertain changes as kept. Return the paths whose certain edits must stay too, under them."""
    left = set()
    for path, edits in edit_log.by_path(doubtful).items():
        if path in reverting.clashes:
            reverting.leave(path, UNCERTAIN)
            left.add(path)
        elif not any(as_file(before) != as_file(after) for before, after in edit_log.runs(edits)):
            continue
        elif git_folder := git_folder_of(path):
            reverting.kept |= {git_folder: UNCERTAIN} if ref_name(path) else {}
        elif not edits[0].ignored or edits[0].before or edits[0].is_overflow:
            reverting.kept[edits[0].ignored or path] = UNCERTAIN
    return left


def _rebase_later_edits(store: Store, reverting: Reverting) -> dict[Edit, Edit]:
    """Return each later edit as it would be without the undone ones, so that it can be undone in its turn.

    One that cannot do without them is a clash, even if the file as it is now could.
    """
    rebased = {}
    for path, own in reverting.edits.items():
        undone, earlier = set(own), []
        for edit in [] if all(each.ignored for each in own) else edit_log.of_path(store, path):
            if edit in undone:
                earlier.append(edit)
            elif steps := edit_log.runs(earlier):
                before, after = (without(store, side, steps) for side in (edit.before, edit.after))
                if (
                    before is not None
                    and after is not None
                    and not (before == after and _is_rename(store, edit))
                ):
                    rebased[edit] = edit._replace(before=before, after=after)
                elif not edit.ignored and any(as_file(side) for step in steps for side in step):
                    reverting.clashes.add(path)
    return rebased


def _is_rename(store: Store, edit: Edit) -> bool:
    """Say whether the call that removed this file put its content under another name."""
    query = "SELECT 1 FROM edits WHERE key = ? AND id != ? AND substr(after, instr(after, ':') + 1) = ?"
    name = digest_of(edit.before)
    return bool(name and not edit.after and store.sql(query, [edit.key, edit.id, name]).fetchone())


def _carry_out(
    store: Store,
    folder: Folder,
    key: str,
    scope: Scope,
    reverting: Reverting,
    erased: list[Edit],
    rebased: dict[Edit, Edit],
) -> None:
    now = time.time_ns()
    plan = plans.Plan("", dict(reverting.steps), erase=[edit.id for edit in (*erased, *rebased)])
    plan.insert = [edit for edit in rebased.values() if edit.before != edit.after]
    plan.insert += [
        Edit(None, "", NOBODY, "", path, ABSENT, version, began=now, ended=now)
        for path, version in reverting.occupied.items()
        if not reverting.edits[path][0].ignored
    ]
    plan.add_missing_folders(folder)
    steps = [Edit(None, "", NOBODY, key, path, *step) for path, step in plan.steps.items()]
    steps = [_flagged_like(step, reverting.edits.get(step.path, [])) for step in steps]
    gone = set(plan.erase)
    untouched = (edit for path in {edit.path for edit in erased} for edit in edit_log.of_path(store, path))
    remaining = [*(edit for edit in untouched if edit.id not in gone), *plan.insert]
    record = UndoRecord(reverting.touched(), steps, erased, list(rebased), remaining)
    plan.facts = undo_records.as_fact(key, record) | undo_records.authors_fact(key, scope.authors)
    undo_records.hold_contents(store, key, record)
    reverting.keep_moved_files()
    try:
        plans.carry_out(store, folder, plan)
    except (WorkspaceError, OSError):
        undo_records.release_contents(store, key)
        store.commit()
        raise


def _flagged_like(step: Edit, undone: list[Edit]) -> Edit:
    """Mark an undo's step as ignored or moved for a redo, if the edits that it takes back were."""
    if not undone or not all(edit.ignored for edit in undone):
        return step
    return step._replace(ignored=undone[0].ignored, moved=undone[0].moved)
