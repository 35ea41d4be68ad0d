"""Which paths .gitignore leaves out. Git is asked, in a plain folder too, so that the rules are its own."""

import functools
import os
from contextlib import suppress
from pathlib import Path
from posixpath import basename

from . import git
from .folder import Folder, parents
from .types import WorkspaceError


class Ignores:
    """Good for one scan."""

    def __init__(self, folder: Folder, home: Path) -> None:
        self.folder, self.home = folder, home

    def among(self, paths: list[str]) -> set[str]:
        unseen = {path for path in paths if basename(path) == ".git" or self.folder.hides(path)}
        folders = {"", *(parent for path in paths for parent in parents(path))}
        rules = {name: Path(self.folder.path, name, ".gitignore") for name in folders}
        rules = {name: file for name, file in rules.items() if os.path.lexists(file)}
        if not paths or not (rules or self._excludes or self._top != self.folder.path):
            return unseen
        piped = {name for name, file in rules.items() if file.is_fifo()}  # git would wait on those for ever
        paths = [path for path in paths if path not in unseen and piped.isdisjoint(["", *parents(path)])]
        matched = self._matching(self._top, paths)
        return unseen | (matched and matched - self._committed_anyway)

    @functools.cached_property
    def _top(self) -> str:
        top = git.enclosing_repository(self.folder)
        # A workspace that its repository ignores whole is a plain folder.
        return top if top and not self._matching(top, [""]) else self.folder.path

    @functools.cached_property
    def _excludes(self) -> bytes:
        common = git.common_folder(git.enclosing_repository(self.folder) or self.folder.root)
        lines = Folder(common, common).read("info/exclude", 1 << 20).splitlines(True) if common else []
        return b"".join(line for line in lines if not line.startswith(b"#"))

    def _matching(self, top: str, paths: list[str]) -> set[str]:
        # A repository of our own, so that none of the workspace's settings is read.
        own = self.home / "ignores"
        for name in ("objects", "refs", "info"):
            (own / name).mkdir(parents=True, exist_ok=True)
        (own / "HEAD").write_text("ref: refs/heads/main\n")
        (own / "info/exclude").write_bytes(self._excludes)
        prefix = f".{self.folder.path[len(top) :]}/"
        command = [
            git.program(),
            f"--git-dir={own}",
            "--work-tree=.",
            "check-ignore",
            "--no-index",
            "-z",
            "--stdin",
        ]
        done = git.execute(
            command, 30, cwd=top, input=b"".join(os.fsencode(prefix + path) + b"\0" for path in paths)
        )
        if done.returncode > 1:
            raise WorkspaceError(f"git could not apply .gitignore: {done.stderr.decode(errors='replace')}")
        return {os.fsdecode(path).removeprefix(prefix) for path in done.stdout.split(b"\0")[:-1]}

    @functools.cached_property
    def _committed_anyway(self) -> set[str]:
        """Files that git tracks although a rule matches them, and the folders that lead to them."""
        listing = b""
        if git.common_folder(self.folder.path):
            with suppress(WorkspaceError):  # a damaged repository must not stop commands
                listing = git.run(
                    self.folder, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"
                )
        return {part for path in os.fsdecode(listing).split("\0")[:-1] for part in (*parents(path), path)}
