"""Bounded reading of set-up files under one folder, which may have come from anyone."""

import os
import stat
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from sessions_app.common.strings import storable

MAX_FILE_BYTES = 256 * 1024
MAX_ENTRIES = 10_000
MAX_PROBLEMS = 50


class ConventionFiles:
    """Paths are relative to the root. Whatever cannot be read is recorded, never raised."""

    def __init__(self, root: Path) -> None:
        self.root = os.path.realpath(root)
        self._problems: dict[str, None] = {}

    def report(self, path: str, cause: str) -> None:
        self._problems[storable(f"{path}: {cause}")] = None

    def problems(self) -> list[str]:
        problems = list(self._problems)
        if len(problems) > MAX_PROBLEMS:
            problems[MAX_PROBLEMS:] = [f"{len(problems) - MAX_PROBLEMS:,} more files have problems"]
        return problems

    def named(self, folder: str, *names: str) -> list[str]:
        """The entries of a folder that have these lower-case names in any case, in the order asked."""
        found = [entry.name for entry in self._entries(folder) if entry.name.lower() in names]
        found.sort(key=lambda name: (names.index(name.lower()), name))
        return [os.path.join(folder, name) for name in found]

    def markdown_under(self, folder: str, stop_at: str = "") -> Iterator[str]:
        """Markdown files, shallowest first. A folder with a file named `stop_at` yields only that."""
        pending, visited, count = deque([folder]), set(), 0
        while pending:
            current = pending.popleft()
            real = os.path.realpath(os.path.join(self.root, current))
            if real in visited:
                continue
            visited.add(real)
            entries = sorted(self._entries(current), key=lambda entry: entry.name)
            for entry in [entry for entry in entries if entry.name.lower() == stop_at] or entries:
                count += 1
                if count > MAX_ENTRIES:
                    self.report(folder or ".", f"only its first {MAX_ENTRIES:,} entries were looked at")
                    return
                path = os.path.join(current, entry.name)
                if entry.name.startswith("."):
                    continue
                if entry.name.lower().endswith(".md"):
                    yield path
                elif entry.is_symlink() or entry.is_dir():
                    pending.append(path)

    def read(self, path: str, may_cut: bool = False) -> str | None:
        try:
            with open(path, "rb", opener=self._open) as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    raise OSError("it is not a regular file")
                data = file.read(MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES and not may_cut:
                raise OSError(f"it is larger than {MAX_FILE_BYTES // 1024} KiB")
            if b"\0" in data:
                raise OSError("it is not UTF-8 text; save it as UTF-8")
        except OSError as error:
            self.report(path, f"skipped: {error.strerror or error}")
            return None
        if len(data) > MAX_FILE_BYTES:
            self.report(path, f"only its first {MAX_FILE_BYTES // 1024} KiB were read")
        text = data[:MAX_FILE_BYTES].decode("utf-8-sig", "replace")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        try:
            descriptor = self._open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                with os.scandir(descriptor) as entries:
                    for entry in entries:
                        entry.is_dir(follow_symlinks=False)  # Cached now, as the descriptor will close.
                        yield entry
            finally:
                os.close(descriptor)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            self.report(folder or ".", f"skipped: {error.strerror or error}")

    def _open(self, path: str, flags: int) -> int:
        real = Path(os.path.realpath(os.path.join(self.root, path)) if path else self.root)
        if not real.is_relative_to(self.root):
            raise OSError("it leads outside the folder")
        # A running command may swap a folder for a link after the check, so no step follows one.
        descriptor = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        parts = real.relative_to(self.root).parts
        for number, part in enumerate(parts, 1):
            parent, mode = descriptor, flags if number == len(parts) else os.O_RDONLY | os.O_DIRECTORY
            try:
                descriptor = os.open(part, mode | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            finally:
                os.close(parent)
        return descriptor
