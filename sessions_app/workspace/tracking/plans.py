"""Changes to files and the ledger that happen whole or not at all, even across a crash."""

import errno
import json
import os
import stat
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from sessions_app.workspace.files.folder import Folder, parents, shown
from sessions_app.workspace.files.versions import ABSENT, is_folder, mode_of, version
from sessions_app.workspace.types import WorkspaceError

from . import edit_log
from .edit_log import Edit, Step
from .store import Store

os.umask(UMASK := os.umask(0o077))  # it can be read only by setting it
NEW_FILE, NEW_FOLDER = 0o100666 & ~UMASK, 0o40777 & ~UMASK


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

    def add_missing_folders(self, folder: Folder) -> None:
        needed = {parent for path, (_, after) in self.steps.items() if after for parent in parents(path)}
        for path in needed - self.steps.keys():
            if folder.stat(path) is None:
                self.steps[path] = (ABSENT, version(NEW_FOLDER))

    def credit(self, author: str, key: str) -> None:
        self.record += [Edit(None, self.copy, author, key, path, *step) for path, step in self.steps.items()]


def carry_out(store: Store, folder: Folder, plan: Plan) -> None:
    for path, (_, after) in plan.steps.items():
        _content(store, path, after)  # before any removal: a moved file may be the only copy of itself
    store.set_fact("plan", json.dumps(asdict(plan)))
    store.commit()
    resume(store, folder, plan, strict=True)


def interrupted(store: Store) -> Plan | None:
    if not (saved := store.fact("plan")):
        return None
    plan = Plan(**json.loads(saved))
    plan.record = [Edit(*edit) for edit in plan.record]
    return plan


def resume(store: Store, folder: Folder, plan: Plan, *, strict: bool = False) -> None:
    """Take the steps that are left. After a crash, what was edited meanwhile is merged, or else left."""
    try:
        left = _take(store, folder, plan.steps, strict)
    except (OSError, WorkspaceError):
        with suppress(OSError, WorkspaceError):
            _take(store, folder, {path: step[::-1] for path, step in plan.steps.items()}, False)
        store.set_fact("plan", None)
        store.commit()
        raise
    store.sql_many("DELETE FROM edits WHERE id = ?", [[number] for number in plan.erase])
    edit_log.record(store, plan.record)
    # The next scan must not take these for the work of a running command.
    written = [(plan.copy, os.fsencode(path), after) for path, after in left.items()]
    store.sql_many("REPLACE INTO written VALUES (?, ?, ?)", written)
    for name, value in (plan.facts | {"plan": None}).items():
        store.set_fact(name, value)
    store.commit()


def _take(store: Store, folder: Folder, steps: dict[str, Step], strict: bool) -> dict[str, str]:
    """Returns the versions that it left. Read-only folders are open to us meanwhile."""
    left = {}
    for path, (before, _) in sorted(steps.items()):
        if _is_closed(before) and is_folder(store.capture(folder, path)):
            folder.put(path, mode_of(before) | stat.S_IRWXU, b"")
    removals = sorted((path for path in steps if not steps[path][1]), reverse=True)
    for path in removals + sorted(path for path in steps if steps[path][1]):
        before, after = steps[path]
        now = store.capture(folder, path)
        as_planned = (is_folder(now) and is_folder(before)) or (not now and _changes_kind(before, after))
        target = after if as_planned else store.merge(before, now, after)
        if target is None and strict and not is_folder(now):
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


def _content(store: Store, path: str, version: str) -> bytes:
    if (content := store.content(version)) is None:
        raise Blocked(path, "cannot be restored, as it was too large to keep a copy of")
    return content


def _replace(store: Store, folder: Folder, path: str, now: str, target: str) -> bool:
    content = _content(store, path, target)
    try:
        if not target or _changes_kind(now, target):
            folder.remove(path, mode_of(now))
        if target:
            folder.put(path, mode_of(target) | stat.S_IRWXU * is_folder(target), content)
    except OSError as error:
        if error.errno == errno.ENOTEMPTY and not target:
            return False  # a folder stays while it holds anyone's files
        raise Blocked(path, f"could not be written: {error.strerror}") from error
    return True
