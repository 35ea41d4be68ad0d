"""Writing merged work into the workspace, whole or not at all, as changes that can be undone."""

import stat
from dataclasses import dataclass
from posixpath import join

from sessions_app.workspace.files.folder import Folder, parents
from sessions_app.workspace.files.versions import ABSENT, is_folder, mode_of, version
from sessions_app.workspace.git import write_rules
from sessions_app.workspace.tracking import collecting, edit_log, plans
from sessions_app.workspace.tracking.edit_log import Edit, Step
from sessions_app.workspace.tracking.net_changes import net_changes
from sessions_app.workspace.tracking.plans import NEW_FOLDER, Blocked, Plan
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.types.changes import Change

from .file_versions import FileVersion, are_same, version_at
from .three_way import Merged


class Overtaken(Blocked):
    """A file has changed since the merge was worked out."""


@dataclass
class Landing:
    author: str
    key: str
    merged: Merged


def has_landed(store: Store, author: str, key: str) -> bool:
    return store.fact(_fact(author, key)) is not None


def forget(store: Store, author: str) -> None:
    store.sql("DELETE FROM facts WHERE instr(name, ?) = 1", [_fact(author, "")])


def _fact(author: str, key: str) -> str:
    return f"landed {author} {key}"


def changes_of(store: Store, author: str, copy: str) -> list[Change]:
    """Drop the record of what was done inside the copy, and give the author's changes to the workspace."""
    edit_log.drop_copy(store, copy)
    return net_changes(store, edit_log.select(store, "author = ?", author))


def land(store: Store, folder: Folder, landings: list[Landing]) -> None:
    """Write them all, or raise Blocked. Each was merged with the workspace as those before it leave it."""
    collecting.catch_up(store, folder)
    plan = Plan("", exact=True)
    for landing in landings:
        steps = _Steps(store, folder, plan.steps)
        steps.add(landing.merged)
        for path, (before, after) in steps.own.items():
            plan.record.append(Edit(None, "", landing.author, landing.key, path, before, after))
            plan.steps[path] = (plan.steps.get(path, (before,))[0], after)
        plan.facts[_fact(landing.author, landing.key)] = ""
    plan.steps = {path: step for path, step in plan.steps.items() if step[0] != step[1]}
    plans.carry_out(store, folder, plan)


class _Steps:
    """Turns one merge into the steps of a plan, which has the `earlier` ones already."""

    def __init__(self, store: Store, folder: Folder, earlier: dict[str, Step]) -> None:
        self.own: dict[str, Step] = {}
        self._store, self._folder, self._earlier = store, folder, earlier

    def add(self, merged: Merged) -> None:
        if refused := write_rules.refused_among(self._folder, list(merged.files)):
            raise Blocked(refused[0], "is one of git's hooks or settings, which only the user may change")
        for path, (before, after) in merged.files.items():
            if self._folder.hides(path):
                raise Blocked(path, "is in Retinue's own data folder")
            if path not in self._earlier and not are_same(before, version_at(self._folder, path)):
                raise Overtaken(path, "keeps changing")
            if before and not after:
                self._set(path, ABSENT)
        for path in sorted(merged.removed_folders, reverse=True):
            self._remove_if_empty(path)
        for path, (before, after) in merged.files.items():
            if after:
                self._add_file(path, before, after)
        for path in merged.made_folders:
            self._add_folders([*parents(path), path])

    def _now(self, path: str) -> str:
        step = self.own.get(path) or self._earlier.get(path)
        return step[1] if step else self._store.capture(self._folder, path)

    def _set(self, path: str, after: str) -> None:
        self.own[path] = (self.own[path][0] if path in self.own else self._now(path), after)

    def _remove_if_empty(self, path: str) -> None:
        if is_folder(self._now(path)):
            status = self._folder.stat(path)
            names = self._folder.names(path) if status and stat.S_ISDIR(status.st_mode) else []
            planned = [inner for inner in self._earlier if inner.startswith(f"{path}/")]
            if not any(map(self._now, [*(join(path, name) for name in names), *planned])):
                self._set(path, ABSENT)

    def _add_folders(self, paths: list[str]) -> None:
        for path in paths:
            if not (now := self._now(path)):
                self._set(path, version(NEW_FOLDER))
            elif not is_folder(now):
                raise Blocked(path, "is a file, where the work has a folder")

    def _add_file(self, path: str, before: FileVersion | None, after: FileVersion) -> None:
        if after.is_link and write_rules.leads_to_a_sandbox(self._folder, after.content):
            raise Blocked(path, "is a symlink into Retinue's own data folder")
        self._add_folders(parents(path))
        self._remove_if_empty(path)
        if is_folder(now := self._now(path)):
            raise Blocked(path, "is a folder, where the work has a file")
        # Git merges only whether a file is executable, so the user's other permissions stay.
        mode = mode_of(now) if before and before.git_mode == after.git_mode else after.mode & ~0o7000
        if after.is_large:
            kept = self._store.keep_file(after.folder, after.path)
        else:
            kept = self._store.keep(mode, after.content)
        self._set(path, kept)
