"""Files that are kept beside the database without being read: large ones, and git's objects."""

import os
from contextlib import suppress
from pathlib import Path

from sessions_app.workspace.files.folder import Folder, copy_file
from sessions_app.workspace.files.versions import describes, digest_of


class LargeFiles:
    """Each is named by its version. Most are hard links, so a write to the other name spoils them."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "large"

    def find(self, version: str) -> str | None:
        """Return the path of the file with this content, if it is kept and unspoilt."""
        path = f"{self._folder}/{digest_of(version)}"
        try:
            return path if describes(version, os.lstat(path)) else None
        except FileNotFoundError:
            return None

    def add(self, folder: Folder, path: str, version: str, *, link: bool = True, copy: bool = True) -> bool:
        """Keep the file at `path`, by the first of the allowed ways that works. Say whether it is kept."""
        if self.find(version) or not (link or copy):
            return bool(self.find(version))
        self._folder.mkdir(exist_ok=True)
        target = self._folder / digest_of(version)
        target.unlink(missing_ok=True)
        parent, _, name = path.rpartition("/")
        if link:
            with suppress(OSError), folder.inside(parent) as descriptor:
                os.link(name, target, src_dir_fd=descriptor, follow_symlinks=False)
        if copy and not os.path.lexists(target):
            with suppress(OSError), open(folder.open(path), "rb") as file:
                if describes(version, os.fstat(file.fileno())):
                    copy_file(file, str(target))
        if not self.find(version):  # the path held something else by then, or the disk is full
            target.unlink(missing_ok=True)
        return os.path.lexists(target)

    def names(self) -> list[str]:
        return os.listdir(self._folder) if self._folder.is_dir() else []

    def remove(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)
