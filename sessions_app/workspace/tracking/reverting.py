"""Working out the steps that take some edits back out of the files as they are now, for undo and redo."""

from collections.abc import Iterable

from sessions_app.workspace.files.folder import Folder, parents, shown, within
from sessions_app.workspace.files.versions import ABSENT, NOT_KEPT, as_file, digest_of, is_folder, is_unread
from sessions_app.workspace.git.inner_paths import git_folder_of, is_main_head, ref_name
from sessions_app.workspace.types.changes import Touched

from . import edit_log, git_reverting
from .edit_log import Edit, Step
from .plans import NOT_RESTORABLE, Blocked
from .store import Store

CHANGED_SINCE = "It is ignored by git, and has been changed since."
TOO_LARGE = "What it held was too large to keep."
TOO_MANY = "It is ignored by git, and too many files were made in it to record them."
REPOSITORY_IN_USE = "Someone has worked in this repository since it was made."


def without(store: Store, version: str, steps: list[Step]) -> str | None:
    """Return a version with these steps taken back, or None if later changes to it clash with that."""
    for before, after in reversed(steps):
        if (merged := store.merge(after, version, before)) is None:
            return None
        version = merged
    return version


class Reverting:
    """Changes nothing in the folder. A clash in a file that git ignores only leaves that file as it is."""

    def __init__(self, store: Store, folder: Folder, edits: Iterable[Edit]) -> None:
        self._store, self._folder = store, folder
        self.edits = edit_log.by_path(edits)
        self.steps: dict[str, Step] = {}
        self.clashes: set[str] = set()
        self.kept: dict[str, str] = {}  # the reasons, by path
        self.occupied: dict[str, str] = {}  # the versions of folders that stay, as they hold others' files
        self.now = {
            path: store.capture(folder, path, own[-1].after, own[0].before)
            for path, own in self.edits.items()
            if not own[0].is_overflow
        }
        self._holders = {digest_of(now): path for path, now in self.now.items() if is_unread(now)}
        self._overflowed = {own[0].ignored for own in self.edits.values() if own[0].is_overflow}
        for path, own in self.edits.items():
            self._revert(path, own)

    def leave(self, path: str, reason: str) -> None:
        self.steps.pop(path, None)
        self.clashes.discard(path)
        self.kept[path] = reason

    def fit_folders(self) -> None:
        """Settle the steps that depend on other paths. Call it once, after any `leave`."""
        self._spare_occupied_folders()
        for repository in [path for path in self.occupied if path == git_folder_of(path)]:
            if self.edits[repository][0].moved:
                self.clashes.add(repository)
            for path in [path for path in self.edits if within(path, repository)]:
                self.steps.pop(path, None)
            self.kept[repository] = REPOSITORY_IN_USE
        self._spare_occupied_folders()
        above = {parent: "" for path, (_, target) in self.steps.items() if target for parent in parents(path)}
        for path in above:
            above[path] = (
                self.steps[path][1] if path in self.steps else self._store.capture(self._folder, path)
            )
        if files := {path for path, version in above.items() if as_file(version)}:
            for path in [path for path, step in self.steps.items() if step[1] and files & {*parents(path)}]:
                self._clash(path, self.edits[path])

    def keep_moved_files(self) -> None:
        """Keep the unread files that the steps are going to put back where they were moved from."""
        for _, target in self.steps.values():
            if holder := self._holders.get(digest_of(target)):
                self._store.large.add(self._folder, holder, target)

    def touched(self) -> Touched:
        paths, ignored, refs = set(), set(), set()
        for path, (now, target) in self.steps.items():
            own = self.edits[path]
            if git_folder := git_folder_of(path):
                if ABSENT in self.steps.get(f"{git_folder}/HEAD", ()):  # the whole repository comes or goes
                    paths |= {git_folder} if is_main_head(path) and not own[0].moved else set()
                elif as_file(now) != as_file(target) and (ref := ref_name(path)):
                    refs.add(ref if path.startswith((".git/", "../")) else path)
            elif as_file(now) != as_file(target):
                is_listed = not all(edit.ignored for edit in own) or (
                    own[0].ignored == path and own[0].before
                )
                if is_listed:
                    paths.add(path)
                else:
                    ignored.add(own[0].ignored)
        return {
            "paths": sorted(map(shown, paths)),
            "kept": [{"path": shown(path), "reason": reason} for path, reason in sorted(self.kept.items())],
            "ignored": sorted(map(shown, ignored - paths)),
            "refs": sorted(map(shown, refs)),
        }

    def _revert(self, path: str, own: list[Edit]) -> None:
        first, is_ignored = own[0], all(edit.ignored for edit in own)
        if first.is_overflow:
            self.kept[first.ignored] = TOO_LARGE if any(edit.after == NOT_KEPT for edit in own) else TOO_MANY
            return
        now = self.now[path]
        if git_folder := git_folder_of(path):
            if git_folder in self._overflowed:  # a scan saw the repository go, and kept none of its objects
                return
            made = self.edits.get(git_folder)
            is_going = bool(made and not made[0].before and is_folder(made[-1].after))
            target = git_reverting.target_of(self._store, self._folder, path, now, own, is_going)
        elif is_ignored and first.ignored in self._overflowed and not (first.before or first.moved):
            return  # to remove only the recorded part of an installation would break it
        else:
            target = without(self._store, now, edit_log.runs(own))
        if target is None:
            self._clash(path, own)
        elif target == now:
            return
        elif self._is_available(target) and not (first.moved and not self._is_available(first.after)):
            self.steps[path] = (now, target)
        elif is_ignored:
            self.kept[first.ignored] = TOO_LARGE
        else:
            raise Blocked(path, NOT_RESTORABLE)

    def _is_available(self, version: str) -> bool:
        return digest_of(version) in self._holders or self._store.has(version)

    def _clash(self, path: str, own: list[Edit]) -> None:
        self.steps.pop(path, None)
        if not (as_file(own[0].before) or as_file(own[-1].after)):
            return  # a folder stays as it is
        if git_folder_of(path):
            self.clashes.update([path] if ref_name(path) else [])
        elif not all(edit.ignored for edit in own):
            self.clashes.add(path)
        elif own[0].ignored == path or own[0].before or own[0].moved:  # or else it is probably a cache
            self.kept[path] = CHANGED_SINCE

    def _spare_occupied_folders(self) -> None:
        for path in sorted(self.steps, reverse=True):
            now, target = self.steps[path]
            if not is_folder(now) or is_folder(target):
                continue
            if any(self.steps.get(f"{path}/{name}", (ABSENT, now))[1] for name in self._folder.names(path)):
                if target:
                    self._clash(path, self.edits[path])
                else:
                    del self.steps[path]
                    self.occupied[path] = now
