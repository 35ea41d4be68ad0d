"""Which paths .gitignore leaves out. Git is asked, in a plain folder too, so that the rules are its own."""

import functools
import os
from pathlib import Path
from posixpath import basename

from sessions_app.workspace.files.folder import Folder, parents
from sessions_app.workspace.types import WorkspaceError

from . import plumbing
from .repositories import common_folder, repository_of


class Ignores:
    """Good for one scan."""

    def __init__(self, folder: Folder, home: Path) -> None:
        self.folder, self.home = folder, home
        self.repository = repository_of(folder)
        self.inherited = self.repository.rules if self.repository else []

    def among(self, paths: list[str]) -> set[str]:
        unseen = {path for path in paths if basename(path) == ".git" or self.folder.hides(path)}
        folders = {"", *(parent for path in paths for parent in parents(path))}
        rules = {name: Path(self.folder.path, name, ".gitignore") for name in folders}
        rules = {name: file for name, file in rules.items() if os.path.lexists(file)}
        if not paths or not (rules or self.inherited):
            return unseen
        piped = {name for name, file in rules.items() if file.is_fifo()}  # git would wait on those for ever
        paths = [path for path in paths if path not in unseen and piped.isdisjoint(["", *parents(path)])]
        matched = self._matching(paths)
        return unseen | (matched and matched - self._committed_anyway)

    def _matching(self, paths: list[str]) -> set[str]:
        # A repository of our own, so that none of the workspace's settings is read.
        own = self.home / "ignores"
        for name in ("objects", "refs", "info"):
            (own / name).mkdir(parents=True, exist_ok=True)
        (own / "HEAD").write_text("ref: refs/heads/main\n")
        (own / "info/exclude").write_bytes(os.fsencode("\n".join(self.inherited)))
        check = ["--work-tree=.", "check-ignore", "--no-index", "-z", "--stdin"]
        asked = b"".join(os.fsencode(f"./{path}\0") for path in paths)
        done = plumbing.execute(
            [plumbing.program(), f"--git-dir={own}", *check], 30, cwd=self.folder.path, input=asked
        )
        if done.returncode > 1:
            raise WorkspaceError(f"git could not apply .gitignore: {done.stderr.decode(errors='replace')}")
        return {os.fsdecode(path).removeprefix("./") for path in done.stdout.split(b"\0")[:-1]}

    @functools.cached_property
    def _committed_anyway(self) -> set[str]:
        """Files that git tracks although a rule matches them, and the folders that lead to them."""
        if common_folder(self.folder.path):
            top, prefix = self.folder, ""
        elif self.repository:
            top, prefix = self.repository.top, self.repository.prefix
        else:
            return set()
        query = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard", f":(literal)./{prefix}"]
        try:
            listing = os.fsdecode(plumbing.run(top, *query))
        except WorkspaceError:  # a damaged repository must not stop commands
            return set()
        paths = [path.removeprefix(prefix) for path in listing.split("\0")[:-1]]
        return {part for path in paths for part in (*parents(path), path)}
