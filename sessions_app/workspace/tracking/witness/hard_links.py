"""Finding a file's other names in a folder, as a write to one of them changes them all."""

import os
import stat
from collections import defaultdict
from contextlib import suppress
from posixpath import join

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.git.ignores import Ignores


class HardLinks:
    """The folder is searched at most once, and only for a file that has names which are not known yet."""

    def __init__(self, folder: Folder, ignores: Ignores) -> None:
        self._folder, self._ignores = folder, ignores
        self._names: defaultdict[int, set[str]] = defaultdict(set)  # by inode. Some may be out of date.
        self._may_search = not folder.copy  # a merge finds a copy's work for itself

    def note(self, status: os.stat_result, *names: str) -> None:
        """Remember names that a file has, or is about to get."""
        self._names[status.st_ino].update(names)

    def names_of(self, path: str, status: os.stat_result | None) -> set[str]:
        if not status or status.st_nlink < 2 or not stat.S_ISREG(status.st_mode):
            return {path}
        names = self._known_names(path, status)
        # Package managers link most of the files that they install, and those are not worth a search.
        if len(names) < status.st_nlink and self._may_search and not self._ignores.outermost(path, False):
            self._may_search = False
            self._search()
            return self._known_names(path, status)
        return names

    def _known_names(self, path: str, status: os.stat_result) -> set[str]:
        found = ((name, self._folder.stat(name)) for name in self._names[status.st_ino])
        return {path, *(name for name, other in found if other and os.path.samestat(status, other))}

    def _search(self) -> None:
        waiting = [""]
        while waiting:
            parent = waiting.pop()
            with suppress(OSError), self._folder.inside(parent) as folder, os.scandir(folder) as entries:
                for entry in entries:
                    path = join(parent, entry.name)
                    if entry.is_dir(follow_symlinks=False):
                        if not (self._folder.hides(path) or self._ignores.outermost(path, True)):
                            waiting.append(path)
                    elif (status := entry.stat(follow_symlinks=False)).st_nlink > 1:
                        self.note(status, path)
