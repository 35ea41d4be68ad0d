"""glob and grep, by ripgrep. It runs in the sandbox if there is one, so no swapped symlink leads it out."""

import asyncio
import functools
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from sessions_app.workspace.files.editing import printable
from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.files.globs import glob_matcher
from sessions_app.workspace.git.repositories import is_anchored, repository_of, rules_below
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.sandbox.processes import Process
from sessions_app.workspace.sandbox.programs import find_program
from sessions_app.workspace.types import WorkspaceError

MOST_LINES, MOST_CHARACTERS = 1000, 30_000
TIMEOUT = 60
OPTIONS = """--no-config --hidden --no-require-git --no-ignore-dot --no-ignore-global --no-messages
    --no-ignore-messages --no-ignore-parent --ignore-file=/dev/stdin --null"""


@functools.cache
def ripgrep() -> str:
    return os.path.realpath(find_program("rg", package="ripgrep"))


class SearchResults:
    def __init__(self, wanted: Callable[[str], bool], separator: bytes) -> None:
        self.wanted, self.separator = functools.lru_cache(1)(wanted), separator
        self.found: list[tuple[str, str]] = []
        self.unfinished = self.other = b""
        self.size = 0
        self.cut = ""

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
                self.found.append(
                    (path, f":{printable(line.decode(errors='replace')).rstrip()}" if named else "")
                )
                self.size += len(path) + len(line)
        return None

    def text(self, nothing: str) -> str:
        lines = [path + line for path, line in sorted(self.found, key=lambda found: found[0])]
        if self.cut:
            lines.append(f"[Stopped, as {self.cut}. Narrow the search.]")
        return "\n".join(lines) or self.complaint() or nothing

    def complaint(self) -> str:
        return printable((self.other + self.unfinished).decode(errors="replace")).strip()


async def run_ripgrep(folder: Folder, options: list[str], path: str, results: SearchResults) -> None:
    program = ripgrep() if ripgrep.cache_info().currsize else await asyncio.to_thread(ripgrep)
    excluded = [".git", *(f"/{re.escape(hidden[len(folder.path) + 1 :])}" for hidden in folder.hidden_inside)]
    options = [*OPTIONS.split(), *options, *(f"--glob=!{name}" for name in excluded)]
    with ExitStack() as stack:
        box = stack.enter_context(bubblewrap.Sandbox()) if bubblewrap.is_available() else None
        if box:
            box.show_folder(folder, writable=False)
            box.show_program(program, folder)
        rules = stack.enter_context(tempfile.TemporaryFile())
        rules.write("\n".join(_rules_from_above(folder, path)).encode(errors="replace"))
        rules.seek(0)
        arguments = [program, *options, "--", f"./{path}"]
        process = Process(arguments, sandbox=box, cwd=folder.path, env={}, on_output=results.add, stdin=rules)
    code = await process.finish(TIMEOUT)
    results.cut = results.cut or process.stopped
    if code and not results.found and results.complaint():
        raise WorkspaceError(f"The search failed: {results.complaint()}")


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
