"""Bounded reading of set-up files, which may have come from anyone."""

import os
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from sessions_app.common.strings import storable
from sessions_app.workspace.files.encodings import UNDECODED, encoding_of
from sessions_app.workspace.files.folder import Folder, within
from sessions_app.workspace.git.logins import is_settings_file
from sessions_app.workspace.types import WorkspaceError

from .cpu_allowance import OUT_OF_TIME, CpuAllowance

MAX_FILE_BYTES = 256 * 1024
MAX_ENTRIES = 10_000
MAX_PROBLEMS = 50
LEADS_OUTSIDE = "it leads outside the folder"


class Problems:
    """What went wrong in one reading of set-up files."""

    def __init__(self) -> None:
        self._found: dict[str, None] = {}
        self._allowance = CpuAllowance()

    def add(self, path: str, cause: str) -> None:
        self._found[storable(f"{path}: {cause}")] = None

    def is_out_of_time(self, path: str) -> bool:
        """Whether the reading must stop before this file, which is then reported."""
        if spent := self._allowance.is_spent:
            self.add(path, OUT_OF_TIME)
        return spent

    def listed(self) -> list[str]:
        problems = list(self._found)
        if len(problems) > MAX_PROBLEMS:
            problems[MAX_PROBLEMS:] = [f"{len(problems) - MAX_PROBLEMS:,} more files have problems"]
        return problems


class ConventionFiles:
    """Reads under one folder, by paths relative to it. What cannot be read is reported, never raised.

    A path may also lead to Markdown files in `around`, a folder that holds this one.
    """

    def __init__(
        self, folder: Folder, problems: Problems, around: Folder | None = None, label: str = ""
    ) -> None:
        self.folder, self.problems, self._around, self._label = folder, problems, around, label

    def name_of(self, path: str) -> str:
        """The path as users and models are shown it."""
        return storable(os.path.normpath(os.path.join(self._label, path)))

    def is_in_workspace(self, path: str) -> bool:
        return not self._label and not within(path, "..")

    def may_reach(self, path: str) -> bool:
        """Whether a path, as written, stays where this may read."""
        return within(os.path.normpath(f"{self.folder.root}/{path}"), (self._around or self.folder).root)

    def report(self, path: str, cause: str) -> None:
        self.problems.add(self.name_of(path), cause)

    def named(self, folder: str, *names: str) -> list[str]:
        """The entries of a folder that have these lower-case names in any case, in the order asked."""
        found = [name for name in self._names(folder)[1] if name.lower() in names]
        found.sort(key=lambda name: (names.index(name.lower()), name))
        return [os.path.join(folder, name) for name in found]

    def markdown_under(self, folder: str, stop_at: str = "") -> Iterator[str]:
        """Markdown files, shallowest first. A folder with a file named `stop_at` yields only that."""
        pending, visited, count = deque([folder]), set(), 0
        while pending:
            real, names = self._names(current := pending.popleft())
            if real in visited:
                continue
            visited.add(real)
            for name in [name for name in names if name.lower() == stop_at] or sorted(names):
                count += 1
                if count > MAX_ENTRIES:
                    self.report(folder, f"only its first {MAX_ENTRIES:,} entries were looked at")
                    return
                path = os.path.join(current, name)
                if self.problems.is_out_of_time(self.name_of(path)):
                    return
                if name.startswith("."):
                    continue
                if name.lower().endswith(".md"):
                    yield path
                else:
                    pending.append(path)

    def is_file(self, path: str) -> bool:
        """Whether there is a regular file, or something that `read` would refuse and report."""
        try:
            folder, inner = self.locate(path)
            status = folder.stat(inner)
        except WorkspaceError:
            return True
        except (OSError, ValueError):
            return False
        return status is not None and stat.S_ISREG(status.st_mode)

    def read(self, path: str, may_cut: bool = False) -> str | None:
        try:
            folder, inner = self.locate(path)
            if folder is not self.folder and not inner.lower().endswith(".md"):
                raise WorkspaceError(LEADS_OUTSIDE)
            if is_settings_file(folder, inner):
                raise WorkspaceError("it is git's settings, which may hold a login")
            with open(inner, "rb", opener=lambda *_: folder.open(inner)) as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    raise WorkspaceError("it is not a regular file")
                data = file.read(MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES and not may_cut:
                raise WorkspaceError(f"it is larger than {MAX_FILE_BYTES // 1024} KiB")
            if not (encoding := encoding_of(data)):
                raise WorkspaceError("it is not UTF-8 text; save it as UTF-8")
            text = encoding.decode(data[:MAX_FILE_BYTES])
        except (OSError, WorkspaceError) as error:
            self._skip(path, error)
            return None
        if len(data) > MAX_FILE_BYTES:
            self.report(path, f"only its first {MAX_FILE_BYTES // 1024} KiB were read")
        elif UNDECODED.search(text):
            self.report(path, "it is not UTF-8, so some of its characters were lost; save it as UTF-8")
        return storable(text).replace("\r\n", "\n").replace("\r", "\n")

    def locate(self, path: str) -> tuple[Folder, str]:
        """The folder that holds what a path leads to, and its path there, free of symlinks."""
        try:
            return self.folder, self.folder.resolve(f"./{path}")
        except WorkspaceError:
            if self._around:
                with suppress(WorkspaceError):
                    return self._around, self._around.resolve(f"{self.folder.root}/{path}")
        raise WorkspaceError(LEADS_OUTSIDE)

    def _names(self, path: str) -> tuple[str, list[str]]:
        """Where a folder really is, and its entries. Anything but a folder has none."""
        try:
            folder, inner = self.locate(path)
            return f"{folder.root}/{inner}", folder.names(inner)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, WorkspaceError) as error:
            self._skip(path, error)
        return "", []

    def _skip(self, path: str, error: Exception) -> None:
        self.report(path, f"skipped: {getattr(error, 'strerror', None) or error}")
