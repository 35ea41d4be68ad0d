"""Keeps a sandboxed command from leaving anything that the user's own git would run.

The command's calls are put to `allows` before they take effect, and most of what is unsafe is refused there.
What a file is going to hold cannot be seen at that point, so the few files whose content matters are handed
to `Repairs`, which looks at them again until the command has ended.
"""

import os
import re
import threading
from pathlib import Path
from posixpath import basename, dirname, join
from typing import Literal

from sessions_app.workspace.files.folder import Folder, shown, within
from sessions_app.workspace.types import WorkspaceError

from .git_folders import (
    SHAPE_NAMES,
    EntryKind,
    GitEntry,
    entries_to_check,
    exists,
    git_folder_above,
    has_shape,
    is_dot_git,
    kind_of,
)
from .repairs import Repairs
from .repositories import git_folders_at
from .safe_contents import read_file
from .write_rules import ProtectedPaths, leads_to_a_sandbox

CallKind = Literal["write", "mkdir", "remove", "rename", "link", "special"]
MOST_REPAIRS = 10  # a command that goes on planting may write no more of the files that need a check
MOST_NAMED = 8
LONGEST_PATH = 4000
_NAMES_IN_REPOSITORIES = SHAPE_NAMES | {
    ".git",
    "config",
    "config.worktree",
    "hooks",
    "rebase-merge",
    "sequencer",
}
_STORED_OBJECT = re.compile(r"(lfs/)?objects/([0-9a-f]{2}/[0-9a-f/]+|pack/pack-\w+\.(pack|idx))")
_OBJECT_FOLDER = re.compile(r"lfs|(lfs/)?objects(/[0-9a-f]{2}|/pack)*")
_SYMLINK_TRIAL = re.compile(r"t[a-zA-Z0-9]{6}")


class GitGuard:
    """The guard of one command. `journal` is a file in a folder that holds only this workspace's journals."""

    def __init__(self, folder: Folder, journal: Path) -> None:
        self.root, self.repairs = folder.root, Repairs(folder, journal)
        self.protected = ProtectedPaths(folder)
        self.own, self.common = git_folders_at(self.protected.top)
        self.refused: dict[str, None] = {}
        self.lock = threading.Lock()

    def allows(self, kind: CallKind, path: str, source: str = "") -> bool:
        """Whether a call may change `path`. Paths are absolute, with no symlink among their folders.

        `source` is what is renamed or linked, or the text of a new symlink.
        """
        if not (area := self.repairs.area_of(path)):
            return True
        with self.lock:
            self.repairs.run_if_just_written()
            try:
                allowed = self._may_change(kind, path, source, area)
            except (OSError, WorkspaceError):  # what cannot be looked at cannot be known to be safe
                allowed = False
            if not allowed:
                self.refused[os.path.relpath(path, self.root)] = None
            return allowed

    def repair(self) -> None:
        """Switch off what the command has planted so far."""
        with self.lock:
            self.repairs.run()

    def without_witness(self) -> None:
        """Note all that git could run now, as `allows` will not be asked."""
        self.repairs.remember_everything()

    def finish(self) -> str:
        """Repair for the last time, once the command is dead. Returns a note for the end of its output."""
        with self.lock:
            repaired = [os.path.relpath(path, self.root) for path in self.repairs.finish()]
        if not (paths := list(dict.fromkeys([*self.refused, *repaired]))):
            return ""
        names = ", ".join(map(shown, paths[:MOST_NAMED])) + ", ..." * (len(paths) > MOST_NAMED)
        return (
            "\n[Changes that could make the user's git run a program, or lose history, "
            f"were refused or switched off: {names}]"
        )

    def _may_change(self, call: CallKind, path: str, source: str, area: str) -> bool:
        if call == "remove":
            return self._may_remove(path, area)
        if call == "mkdir" and (_NAMES_IN_REPOSITORIES.isdisjoint(path.lower().split("/")) or exists(path)):
            return True  # an empty folder runs nothing, and `mkdir -p` must be told of one that exists
        if call in ("rename", "link") and not self.repairs.area_of(source):
            # Between mounts the kernel refuses both, with the error that makes a program copy instead.
            # But a path such as /proc/self/fd/3 can stand for any file.
            return source.startswith("/") and not source.startswith(("/proc/", "/dev/"))
        if not _can_be_checked(path):
            return False
        if call == "special" and leads_to_a_sandbox(self.repairs.folder, os.fsencode(source)):
            return False
        if call == "rename" and not self._may_remove(source, self.repairs.area_of(source) or area):
            return False
        if call == "link" and not (self._is_data(source) and self._is_data(path)):
            return False  # it could then be written under its other name
        if self.protected.covers(path, or_leads_to=call in ("rename", "special", "link")):
            return False
        if call in ("write", "rename") and exists(path) and self._is_outside_history(path, area):
            return call == "rename" and not os.path.isdir(path) and "/objects/" in path
        git_folder = git_folder_above(path, area)
        if is_dot_git(path) and not exists(path) and dirname(path) != self.root:
            self.protected.exempt(dirname(path))
            self.repairs.add_checkout(dirname(path))
        if call in ("rename", "special", "link"):
            self.repairs.watch_earlier_pointers()
        if call in ("rename", "link"):
            allowed = self._may_arrive(source, path, git_folder)
        else:
            allowed = self._may_make(call, path, git_folder)
        return allowed and self._may_complete_a_shape(path, area)

    def _may_remove(self, path: str, area: str) -> bool:
        return path != f"{self.common}/config" and not self._is_outside_history(path, area)

    def _is_outside_history(self, path: str, area: str) -> bool:
        """Whether it is outside the workspace, where no undo reaches, and holds commits or others' state."""
        if area == self.root or not self.own:
            return False
        inner = path[len(area) + 1 :]
        if _STORED_OBJECT.fullmatch(inner) or _OBJECT_FOLDER.fullmatch(inner):
            return exists(f"{self.common}/{inner}") and not _is_empty_folder(f"{self.common}/{inner}")
        if self.protected.top != self.root:  # a subfolder's sandbox has a HEAD and an index of its own
            return False
        if worktree := re.match(r"worktrees/[^/]+", inner):
            its_folder = os.fsdecode(read_file(f"{area}/{worktree[0]}/gitdir")).strip()
            return bool(its_folder) and not within(
                os.path.normpath(join(area, worktree[0], its_folder)), self.root
            )
        return inner in ("HEAD", "index", "worktrees") and self.own != self.common

    def _is_data(self, path: str) -> bool:
        area = self.repairs.area_of(path) or self.root
        return kind_of(path, git_folder_above(path, area)) is EntryKind.DATA and not self.protected.covers(
            path
        )

    def _may_make(self, call: CallKind, path: str, git_folder: str | None) -> bool:
        kind = kind_of(path, git_folder)
        if call == "special":  # through a symlink, git would write or read somewhere else
            if git_folder and _SYMLINK_TRIAL.fullmatch(basename(path)):
                self.repairs.watch(path)  # `git init` removes it again at once
                return kind is EntryKind.DATA
            return kind is EntryKind.DATA and not git_folder
        if kind is EntryKind.DATA or call == "mkdir":
            return kind in (EntryKind.DATA, EntryKind.GITFILE)
        if os.path.isdir(path):
            return True  # only its mode can change
        if kind is EntryKind.FORBIDDEN or self.repairs.count >= MOST_REPAIRS:
            return False
        if kind is EntryKind.SETTINGS and exists(path) and not self.repairs.is_new(path):
            return False  # git itself writes a new file and renames it, which can be checked beforehand
        self.repairs.watch(path)
        return True

    def _may_arrive(self, source: str, path: str, git_folder: str | None) -> bool:
        """Check a file or tree that is moved or linked to `path`."""
        # A repository keeps its user's hooks when it moves with its working folder, but not by itself.
        is_new = bool(git_folder) or is_dot_git(path) or is_dot_git(source) or has_shape(source)
        for entry in entries_to_check(source, path, git_folder):
            content = self._detached(entry)
            if not is_new:
                self.repairs.watch_moved(entry)
                continue
            if entry.kind is EntryKind.FORBIDDEN or self.repairs.count >= MOST_REPAIRS:
                return False
            if entry.kind is EntryKind.SETTINGS:
                self.repairs.run()
                old = b"" if self.repairs.is_new(entry.path) else read_file(entry.path)
                if not self.repairs.is_safe(entry.kind, entry.path, content, old):
                    return False
            self.repairs.watch(entry.path)
        return True

    def _detached(self, entry: GitEntry) -> bytes:
        """Read a file and put a copy in its place, as a command may hold it open or by a hard link."""
        content = read_file(entry.source)
        if entry.kind is not EntryKind.FORBIDDEN and len(content) == entry.status.st_size:
            self.repairs.replace(entry.source, content)
        return content

    def _may_complete_a_shape(self, path: str, area: str) -> bool:
        """If this name turns its folder into a git folder, all that is in it must be safe already."""
        folder, name = dirname(path), basename(path).lower()
        if name not in SHAPE_NAMES or path == area or is_dot_git(folder) or has_shape(folder):
            return True
        # Two processes can each add one of the last two names at the same moment, so look again later.
        self.repairs.watch_folder(folder)
        if not has_shape(folder, frozenset({name})):
            return True
        for entry in entries_to_check(folder, folder, None, as_git_folder=True):
            if not self.repairs.is_safe(entry.kind, entry.path, self._detached(entry), b""):
                return False
            self.repairs.watch(entry.path, b"")
        if name == "commondir":
            self.repairs.watch(path)
        return name != "commondir" or kind_of(path, folder) is EntryKind.COMMONDIR


def _can_be_checked(path: str) -> bool:
    """Whether we can reach the path. A command can, even if it is too long or under a locked folder."""
    if len(os.fsencode(path)) > LONGEST_PATH:
        return _NAMES_IN_REPOSITORIES.isdisjoint(path.lower().split("/"))
    try:
        os.lstat(dirname(path))
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def _is_empty_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.listdir(path)


def recover(folder: Folder, journal: Path) -> None:
    """Finish the repairs for a command that a crash cut short."""
    if journal.exists():
        Repairs(folder, journal).finish()
