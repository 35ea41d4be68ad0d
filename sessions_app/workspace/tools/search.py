"""glob and grep, by ripgrep. It runs in the sandbox if there is one, so no swapped symlink leads it out."""

import functools
import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO

from sessions_app.workspace.files.editing import printable
from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.files.globs import glob_matcher
from sessions_app.workspace.git.repositories import is_anchored, repository_of, rules_below
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.sandbox.processes import Process, start_process
from sessions_app.workspace.sandbox.programs import find_program
from sessions_app.workspace.types import WorkspaceError

MOST_LINES, MOST_CHARACTERS = 1000, 30_000
TIMEOUT = 60
OPTIONS = """--no-config --hidden --no-require-git --no-ignore-dot --no-ignore-global --no-messages
    --no-ignore-messages --no-ignore-parent --null"""
# Only its debug log says what ripgrep passed over.
OBEY_RULES = ["--ignore-file=/dev/stdin", "--debug"]
IGNORED = re.compile(rb"ignoring \./(.*): Ignore\(IgnoreMatch\(Gitignore")
LOG_BYTES = 1 << 20
MOST_IGNORED_LOOKED_AT = 200
SKIPPED_IGNORED = "[Ignored files were skipped. Set include_ignored to search them too.]"


@functools.cache
def ripgrep() -> str:
    return os.path.realpath(find_program("rg", package="ripgrep"))


class SearchResults:
    """Collects ripgrep's output for the paths that are `wanted`, within a limit."""

    def __init__(self, wanted: Callable[[str], bool], separator: bytes) -> None:
        self.wanted, self.separator = functools.lru_cache(1)(wanted), separator
        self.found: list[tuple[str, str]] = []
        self.unfinished = self.other = b""
        self.size = 0
        self.cut = ""  # why the search stopped early, if it did
        self.skipped_ignored = False

    def add(self, chunk: bytes) -> str | None:
        *records, self.unfinished = (self.unfinished + chunk).split(self.separator)
        for record in records:
            name, named, line = record.partition(b"\0")
            if self.separator == b"\n" and not named:
                self.other = (self.other + record + b"\n")[:2000]
            elif self.wanted(path := shown(os.fsdecode(name)).removeprefix("./")):
                if len(self.found) >= MOST_LINES or self.size >= MOST_CHARACTERS:
                    self.cut = "there are more"
                    return self.cut
                self.found.append((path, _after_path(line) if named else ""))
                self.size += len(path) + len(line)
        return None

    def text(self, nothing: str, above: str = "") -> str:
        lines = [above + path + line for path, line in sorted(self.found, key=lambda found: found[0])]
        if self.cut:
            lines.append(f"[Stopped, as {self.cut}. Narrow the search.]")
        text = "\n".join(lines) or self.complaint() or nothing
        return f"{text}\n{SKIPPED_IGNORED}" if self.skipped_ignored else text

    def complaint(self) -> str:
        return printable((self.other + self.unfinished).decode(errors="replace")).strip()


def _after_path(line: bytes) -> str:
    """Format "7:text" for a match, or "7-text" for a line beside one, to follow its path as in grep."""
    sign = "-" if line.lstrip(b"0123456789").startswith(b"-") else ":"
    return sign + printable(line.decode(errors="replace")).rstrip()


async def run_ripgrep(
    folder: Folder, options: list[str], path: str, results: SearchResults, include_ignored: bool
) -> None:
    excluded = [".git", *(f"/{re.escape(hidden[len(folder.path) + 1 :])}" for hidden in folder.hidden_inside)]
    options = [*options, *(["--no-ignore"] if include_ignored else OBEY_RULES)]
    options = [*OPTIONS.split(), *options, *(f"--glob=!{name}" for name in excluded)]
    with tempfile.TemporaryFile() as log:
        process = await start_process(partial(_start_ripgrep, folder, options, path, results, log))
        code = await process.finish(TIMEOUT)
        log.seek(0)
        logged = log.read(LOG_BYTES).splitlines()
    results.cut = results.cut or process.stopped
    results.skipped_ignored = _skipped_any(folder, logged, results.wanted)
    results.other += (
        b"\n".join(line for line in logged if b"DEBUG|" not in line[:20])[-2000:] if code > 1 else b""
    )
    if code and not results.found and results.complaint():
        raise WorkspaceError(f"The search failed: {results.complaint()}")


def _start_ripgrep(
    folder: Folder, options: list[str], path: str, results: SearchResults, log: IO[bytes]
) -> Process:
    with ExitStack() as stack:
        box = stack.enter_context(bubblewrap.Sandbox()) if bubblewrap.is_available() else None
        if box:
            box.show_folder(folder, writable=False)
            box.show_program(ripgrep(), folder)
        rules = stack.enter_context(tempfile.TemporaryFile())
        rules.write("\n".join(_rules_from_above(folder, path)).encode(errors="replace"))
        rules.seek(0)
        arguments = [ripgrep(), *options, "--", f"./{path}"]
        return Process(
            arguments, sandbox=box, cwd=folder.path, env={}, on_output=results.add, stdin=rules, stderr=log
        )


def _skipped_any(folder: Folder, logged: list[bytes], wanted: Callable[[str], bool]) -> bool:
    """Whether ignore rules hid a folder, or a file that the search would have looked at."""
    ignored = [os.fsdecode(found[1]) for line in logged if (found := IGNORED.search(line))]
    return len(ignored) > MOST_IGNORED_LOOKED_AT or any(
        wanted(path) or ((status := folder.stat(path)) is not None and stat.S_ISDIR(status.st_mode))
        for path in ignored
    )


def _rules_from_above(folder: Folder, path: str) -> Iterator[str]:
    """Give the ignore rules from above `path`.

    Left to itself, ripgrep would also obey files above the repository, or miss those that it cannot see.
    """
    repository = repository_of(folder)
    prefix = f"{path}/" if path else ""
    for rule in rules_below(folder, prefix, repository.rules if repository else []) or []:
        sign = "!" * rule.startswith("!")
        pattern = rule.removeprefix(sign)
        yield f"{sign}/{re.escape(prefix)}{pattern.removeprefix('/')}" if is_anchored(pattern) else rule


def path_matcher(folder: Folder, pattern: str) -> Callable[[str], bool]:
    """Make a test for a model's pattern. ripgrep's own globs cannot be used: they override .gitignore."""
    if pattern.startswith("!"):
        excluded = path_matcher(folder, pattern[1:])
        return lambda path: not excluded(path)
    if pattern.startswith(f"{folder.root}/"):
        pattern = f".{pattern[len(folder.root) :]}"
    if pattern.startswith("/") or ".." in pattern.split("/"):
        raise WorkspaceError(f"{pattern} is outside the workspace. Use a pattern relative to {folder.root}.")
    return glob_matcher(pattern)
