"""Changes to files and the ledger that happen whole or not at all, even across a crash."""

import errno
import json
import os
import stat
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

from sessions_app.workspace.files.folder import Folder, parents, shown
from sessions_app.workspace.files.versions import ABSENT, is_folder, is_unread, mode_of, version
from sessions_app.workspace.types import WorkspaceError

from . import edit_log, snapshot
from .edit_log import Edit, Step
from .store import Store

os.umask(UMASK := os.umask(0o077))  # it can be read only by setting it
NEW_FILE, NEW_FOLDER = 0o100666 & ~UMASK, 0o40777 & ~UMASK
NOT_RESTORABLE = "cannot be restored, as it was too large to keep a copy of"


class Blocked(WorkspaceError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"{shown(path)} {cause}.")
        self.path = path


@dataclass
class Plan:
    copy: str
    steps: dict[str, Step] = field(default_factory=dict)
    record: list[Edit] = field(default_factory=list)
    erase: list[int | None] = field(default_factory=list)  # ids of edits
    facts: dict[str, str | None] = field(default_factory=dict)
    insert: list[Edit] = field(default_factory=list)  # earlier edits, which keep their times and checkpoints
    exact: bool = False  # a file that is not as planned blocks it, even if the changes could be merged

    def add_missing_folders(self, folder: Folder) -> None:
        needed = {parent for path, (_, after) in self.steps.items() if after for parent in parents(path)}
        for path in needed - self.steps.keys():
            if folder.stat(path) is None:
                self.steps[path] = (ABSENT, version(NEW_FOLDER))

    def credit(self, author: str, key: str) -> None:
        self.record += [Edit(None, self.copy, author, key, path, *step) for path, step in self.steps.items()]


def carry_out(store: Store, folder: Folder, plan: Plan) -> None:
    """Take all of a plan's steps and update the records, or raise and leave everything as it was."""
    for path, (before, _) in plan.steps.items():
        if is_unread(before) and not folder.copy and not store.large.add(folder, path, before):
            raise Blocked(path, "could not be kept in Retinue's data folder, so it was not replaced")
    for path, (_, after) in plan.steps.items():
        if not store.has(after):
            raise Blocked(path, NOT_RESTORABLE)
    store.set_fact("plan", json.dumps(vars(plan)))
    store.commit()
    resume(store, folder, plan, strict=True)


def interrupted(store: Store) -> Plan | None:
    if not (saved := store.fact("plan")):
        return None
    plan = Plan(**json.loads(saved))
    plan.record, plan.insert = ([Edit(*edit) for edit in edits] for edits in (plan.record, plan.insert))
    return plan


def resume(store: Store, folder: Folder, plan: Plan, *, strict: bool = False) -> None:
    """Take the steps that are left. After a crash, what was edited meanwhile is merged, or else left."""
    try:
        left = _take(store, folder, plan.steps, strict, plan.exact)
    except (OSError, WorkspaceError):
        with suppress(OSError, WorkspaceError):
            _take(store, folder, {path: step[::-1] for path, step in plan.steps.items()}, False)
        store.set_fact("plan", None)
        store.commit()
        raise
    store.sql_many("DELETE FROM edits WHERE id = ?", [[number] for number in plan.erase])
    edit_log.record(store, plan.record)
    for edit in plan.insert:
        edit_log.insert(store, edit._replace(id=None))
    if not plan.copy:
        snapshot.note_versions(store, left)
    for name, value in (plan.facts | {"plan": None}).items():
        store.set_fact(name, value)
    store.commit()


def _take(
    store: Store, folder: Folder, steps: dict[str, Step], strict: bool, exact: bool = False
) -> dict[str, str]:
    """Take the steps, and return the versions that they left. Read-only folders are opened meanwhile."""
    left = {}
    for path, (before, _) in sorted(steps.items()):
        if _is_closed(before) and is_folder(store.capture(folder, path)):
            folder.put(path, mode_of(before) | stat.S_IRWXU, b"")
    removals = sorted((path for path in steps if not steps[path][1]), reverse=True)
    for path in removals + sorted(path for path in steps if steps[path][1]):
        before, after = steps[path]
        with nullcontext() if folder.copy else folder.locking_parent(path):
            now = store.capture(folder, path, before, after)
            as_planned = (is_folder(now) and is_folder(before)) or (not now and _changes_kind(before, after))
            target = after if as_planned else store.merge(before, now, after)
            if strict and not is_folder(now) and (target is None or (exact and target != after)):
                raise Blocked(path, "was changed by someone else just now. Try again")
            if target is not None and (target == now or _replace(store, folder, path, now, target)):
                left[path] = target
    for path, target in reversed(left.items()):
        if _is_closed(target):
            folder.put(path, mode_of(target), b"")
    return left


def _is_closed(version: str) -> bool:
    return is_folder(version) and mode_of(version) & stat.S_IRWXU != stat.S_IRWXU


def _changes_kind(before: str, after: str) -> bool:
    return bool(before and after) and is_folder(before) != is_folder(after)


def _replace(store: Store, folder: Folder, path: str, now: str, target: str) -> bool:
    source = store.large.find(target) if is_unread(target) else store.content(target)
    if source is None:
        raise Blocked(path, NOT_RESTORABLE)
    try:
        if not target or _changes_kind(now, target):
            folder.remove(path, mode_of(now))
        if isinstance(source, str):
            folder.adopt(path, mode_of(target), source)
        elif target:
            folder.put(path, mode_of(target) | stat.S_IRWXU * is_folder(target), source)
    except OSError as error:
        if error.errno == errno.ENOTEMPTY and not target:
            return False  # a folder stays while it holds anyone's files
        raise Blocked(path, f"could not be written: {error.strerror}") from error
    return True
