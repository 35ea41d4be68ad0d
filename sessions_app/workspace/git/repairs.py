"""Taking out of a workspace's repositories what a command has planted in them."""

import os
import re
import stat
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from posixpath import basename, dirname

from sessions_app.workspace.files.folder import Folder, parents, within
from sessions_app.workspace.files.trees import walk
from sessions_app.workspace.types import WorkspaceError

from .configuration import Signature, signature
from .git_folders import EntryKind, GitEntry, entries_to_check, exists, git_folder_above, has_shape, kind_of
from .repair_journal import RepairJournal, WrittenPointers
from .repositories import git_folders_at, repository_of
from .safe_contents import ContentRules, read_file
from .write_rules import protected_paths

POINTERS = (EntryKind.GITFILE, EntryKind.COMMONDIR, EntryKind.ALTERNATES)
_MACHINE = Folder("/", "/")


class Repairs:
    """The repairs for one command."""

    def __init__(self, folder: Folder, journal: Path) -> None:
        self.folder, self.file = folder, journal
        self.journal = RepairJournal.load(journal)
        self.areas = [folder.root]
        self.top = folder.root
        if (repository := repository_of(folder)) and not within(repository.common, folder.root):
            self.top = repository.top.path
            self.areas += [repository.common, f"{self.top}/.git"]
        self.rules = ContentRules(self.areas, folder.hidden)
        self.count = 0
        self._repaired: dict[str, None] = {}
        self._checked: dict[str, Signature] = {}
        self._just_written = False
        self._pointers: WrittenPointers | None = None

    def area_of(self, path: str) -> str | None:
        """The workspace or the outside history that holds `path`."""
        return next((area for area in self.areas if within(path, area)), None)

    def is_safe(self, kind: EntryKind, path: str, new: bytes, old: bytes) -> bool:
        return self.rules.safe_version(kind, path, new, old) == new

    def is_new(self, path: str) -> bool:
        return self.journal.files.get(path) == ""

    def watch(self, path: str, trusted: bytes | None = None) -> None:
        """Check this file from now on. What it holds now is trusted, unless `trusted` says otherwise."""
        self._just_written = True
        self.journal.inodes.pop(path, None)
        if path not in self.journal.files:
            self.journal.files[path] = os.fsdecode(read_file(path) if trusted is None else trusted)
        self._save()

    def watch_moved(self, entry: GitEntry) -> None:
        """Follow a file that moves with its folder, which gives a relative path in it a new meaning."""
        if (was := self.journal.files.get(entry.source)) is not None:
            self.watch(entry.path, os.fsencode(was))
        elif entry.kind in POINTERS and not re.match(rb"(gitdir: )?/", read_file(entry.source)):
            self.watch(entry.path, b"")

    def watch_folder(self, path: str) -> None:
        if path not in self.journal.folders:
            self.journal.folders.append(path)
            self._save()

    def add_checkout(self, top: str) -> None:
        self.journal.checkouts.append(top)
        self._save()

    def watch_earlier_pointers(self) -> WrittenPointers:
        """Check the pointers that earlier commands wrote as well."""
        if not self._pointers:
            self._pointers = WrittenPointers(self.file.parent)
            self.journal.remote_lists += filter(_is_settings, self._pointers.paths)
            self.journal.files = (
                dict.fromkeys(filterfalse(_is_settings, self._pointers.paths), "") | self.journal.files
            )
            if self._pointers.paths:
                self._save()
        return self._pointers

    def remember_everything(self) -> None:
        """Take the state that `finish` compares the whole workspace with."""
        common = git_folders_at(self.top)[1]
        self.journal.mounted = [path for path in (f"{common}/config", f"{common}/hooks") if exists(path)]
        entries = self._everything()
        self.journal.untouched = {_signature_of(entry.status): entry.path for entry in entries}
        for entry in entries:
            if entry.kind is not EntryKind.FORBIDDEN:
                self.journal.files[entry.path] = os.fsdecode(read_file(entry.path))
        self._save()

    def run_if_just_written(self) -> None:
        if self._just_written:
            self._just_written = False
            self.run()

    def run(self, *, last: bool = False) -> None:
        """Check the watched files and folders."""
        for folder in list(self.journal.folders):
            if has_shape(folder):
                for entry in list(entries_to_check(folder, folder, None)):
                    if entry.path not in self.journal.files:
                        self._check(entry.path, entry.kind, b"")
                self.journal.folders.remove(folder)
        for path, old in list(self.journal.files.items()):
            if not exists(dirname(path) + "/."):
                self._unlock_folders_above(path, stat.S_IRUSR | stat.S_IXUSR)
            is_link = os.path.islink(path)
            if not exists(path) or (os.path.isdir(path) and not is_link):
                continue
            git_folder = git_folder_above(path, self.area_of(path) or self.folder.root)
            kind = kind_of(path, git_folder)
            if is_link and git_folder and last:
                self._check(path, EntryKind.FORBIDDEN, b"")
            # A rebase in the sandbox may run commands, as long as it leaves none for the user's git.
            if kind is EntryKind.DATA or (kind is EntryKind.REBASE_STEPS and not last):
                continue
            now = signature(path)
            if kind not in POINTERS and self._checked.get(path) == now and not last:
                continue
            self._checked[path] = now
            if now and self.journal.inodes.get(path, now[0]) != now[0]:
                # The command has not put this file there, or `watch` would have been called. The user has.
                del self.journal.files[path], self.journal.inodes[path]
                continue
            self._check(path, EntryKind.FORBIDDEN if is_link else kind, os.fsencode(old))
            if kind is EntryKind.SETTINGS and self.journal.untouched is None and (now := signature(path)):
                self.journal.inodes[path] = now[0]
                self._save()

    def finish(self) -> list[str]:
        """Check everything for the last time, and return the paths that were repaired."""
        if self.journal.untouched is not None:
            for entry in list(self._everything()):
                if _signature_of(entry.status) not in self.journal.untouched:
                    self._check(entry.path, entry.kind, os.fsencode(self.journal.files.get(entry.path, "")))
        self.run(last=True)
        for path in set(self.journal.remote_lists):
            if content := read_file(path):
                self._repair(path, content, self.rules.without_unguarded_remotes(path, content))
        if exists(stray := f"{self.folder.root}/.git/commondir"):  # git never writes one there
            self._check(stray, EntryKind.FORBIDDEN, b"")
        for top in set(self.journal.checkouts):
            with suppress(WorkspaceError):
                self._check_checkout(top)
        self.file.unlink(missing_ok=True)
        return list(self._repaired)

    def replace(self, path: str, content: bytes) -> None:
        """Put a new file in the place of `path`, which ends any hard link or open descriptor's hold on it."""
        _MACHINE.put(path[1:], os.lstat(path).st_mode & 0o666 | stat.S_IFREG, content)

    def _check(self, path: str, kind: EntryKind, old: bytes) -> None:
        with suppress(OSError):
            content = read_file(path)
            if content != old and (kind in POINTERS or _is_settings(path)):
                self.watch_earlier_pointers().add(path)
                self.journal.remote_lists += [path] * _is_settings(path)
            if not content and kind is not EntryKind.FORBIDDEN and os.access(path, os.R_OK):
                return  # it has been opened, and not yet written
            safe = self.rules.safe_version(kind, path, content, old) if content else None
            self._repair(path, content, safe)

    def _repair(self, path: str, content: bytes, safe: bytes | None) -> None:
        if safe == content:
            return
        with suppress(OSError):
            self._unlock_folders_above(path, stat.S_IRWXU)
            self.count += 1
            self._repaired[path] = None
            if safe is None:
                self._switch_off(path)
            else:
                self.replace(path, safe)

    def _unlock_folders_above(self, path: str, rights: int) -> None:
        """A command can lock a folder to keep a file from being checked, and unlock it later."""
        for folder in filter(self.area_of, parents(path)):
            with suppress(OSError):
                mode = os.lstat(folder).st_mode
                if stat.S_ISDIR(mode) and rights & ~mode:
                    os.chmod(folder, mode | rights)

    def _switch_off(self, path: str) -> None:
        git_folder = git_folder_above(path, self.area_of(path) or self.folder.root)
        paths = [path]
        if git_folder == dirname(path) and ".git" not in path.lower().split("/"):
            # This may be one of the project's own folders, so only take away its shape.
            paths = list(filter(exists, (f"{git_folder}/HEAD", f"{git_folder}/worktrees")))
        with _MACHINE.inside(dirname(path)[1:]) as parent:
            for name in map(basename, paths):
                taken = exists(f"{dirname(path)}/{name}.disabled")
                new_name = f"{name}.{os.urandom(4).hex()}.disabled" if taken else f"{name}.disabled"
                os.rename(name, new_name, src_dir_fd=parent, dst_dir_fd=parent)

    def _check_checkout(self, top: str) -> None:
        """In a new working folder, hooks that are the project's own files must equal the workspace's."""
        if git_folders_at(top)[0]:
            guarded = _protected_files(self.top, top)  # such as the user's global settings
            for path in set(_protected_files(top, top)).difference(guarded):
                original = self.top + path[len(top) :]
                if not exists(original) or read_file(original) != read_file(path):
                    self._check(path, EntryKind.FORBIDDEN, b"")

    def _everything(self) -> list[GitEntry]:
        skip = tuple(self.folder.hidden_inside)
        found = [entry for area in self.areas for entry in entries_to_check(area, area, None, skip=skip)]
        tops = {self.top, *(entry.path.partition("/.git/")[0] for entry in found if "/.git/" in entry.path)}
        for entry in found:
            if entry.kind is EntryKind.GITFILE:
                untouched = self.journal.untouched
                if untouched is None or _signature_of(entry.status) in untouched:
                    tops.add(dirname(entry.path))
                else:
                    self.journal.checkouts.append(dirname(entry.path))
        for top in tops:
            with suppress(OSError, WorkspaceError):
                for path in _protected_files(top, self.folder.root):
                    found.append(GitEntry(path, path, EntryKind.FORBIDDEN, os.lstat(path)))
        return [entry for entry in found if not any(within(entry.path, p) for p in self.journal.mounted)]

    def _save(self) -> None:
        self.journal.save(self.file)


def _is_settings(path: str) -> bool:
    return basename(path).startswith("config")


def _signature_of(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"


def _protected_files(top: str, inside: str) -> list[str]:
    return [
        f"{path}/{entry.path}".rstrip("/")
        for path in protected_paths(top)
        if within(path, inside)
        for entry in walk(path)
        if not entry.is_folder and not entry.name.endswith(".disabled")
    ]
