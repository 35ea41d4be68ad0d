"""Taking some authors' edits back out of the workspace, and keeping everyone else's."""

from sessions_app.workspace.files.folder import Folder, parents, shown
from sessions_app.workspace.files.versions import ABSENT, as_file, digest_of, is_folder
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.changes import Change

from . import edit_log, plans
from .edit_log import Edit, Step
from .store import Store

NOBODY = ""  # the author of a folder that was undone while it still held others' files


def undo(store: Store, folder: Folder, authors: list[str], path: str | None) -> list[Change]:
    everyones = edit_log.select(store, "copy = ''")
    owners = {*authors, NOBODY}
    chosen = [edit for edit in everyones if edit.author in owners]
    if path is not None:
        paths = {
            part for edit in chosen if shown(edit.path) == path for part in (*parents(edit.path), edit.path)
        }
        chosen = [edit for edit in chosen if edit.path in paths]
    plan = plans.Plan("", erase=[edit.id for edit in chosen])
    histories, refused = edit_log.by_path(everyones), []
    for name, own in edit_log.by_path(chosen).items():
        now = store.capture(folder, name)
        target = _without(store, now, edit_log.runs(own))
        if target is None and (as_file(own[0].before) or as_file(own[-1].after)):
            refused.append(shown(name))
        elif target is not None and target != now:
            plan.steps[name] = (now, target)
        plan.record += _rebased(store, histories[name], own)
    if refused:
        raise WorkspaceError(
            f"Nothing was undone, as that would destroy a later edit to {', '.join(refused)}."
        )
    _spare_only_copies(store, plan.steps, everyones)
    plan.add_missing_folders(folder)
    plans.carry_out(store, folder, plan)
    left = [(name, now) for name, (now, target) in plan.steps.items() if not target and folder.stat(name)]
    edit_log.record(
        store, [Edit(None, "", NOBODY, "", name, ABSENT, now) for name, now in left if is_folder(now)]
    )
    return edit_log.net_changes(store, chosen)


def _spare_only_copies(store: Store, steps: dict[str, Step], history: list[Edit]) -> None:
    earlier = {digest_of(edit.before) for edit in history}
    for path, (now, _) in steps.items():
        if digest_of(now) in earlier and store.content(now) is None:
            raise plans.Blocked(
                path, "was moved here, and is too large to keep a copy of. Move it back yourself"
            )


def _without(store: Store, version: str, steps: list[Step]) -> str | None:
    for before, after in reversed(steps):
        if (merged := store.merge(after, version, before)) is None:
            return None
        version = merged
    return version


def _rebased(store: Store, history: list[Edit], undone: list[Edit]) -> list[Edit]:
    """Others' later edits as if the undone ones had never been, so that their patch still applies."""
    rebased: list[Edit] = []
    earlier: list[Edit] = []
    gone = set(undone)
    for edit in history:
        if edit in gone:
            earlier.append(edit)
        elif earlier:
            before, after = (
                _without(store, side, edit_log.runs(earlier)) for side in (edit.before, edit.after)
            )
            if before is not None and after is not None and before != after:
                rebased.append(edit._replace(before=before, after=after))
    return rebased
