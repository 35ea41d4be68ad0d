"""Git for a workspace that is a subfolder of its repository.

The sandbox shows no working file beside the workspace, and git would take them all for deleted. So each
command gets a git folder of its own, whose index marks them skip-worktree. The user's objects and refs are
mounted into it, and its HEAD and index are carried over to the user's when the command ends.
"""

import hashlib
import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from sessions_app.workspace.files.folder import Folder, parents
from sessions_app.workspace.files.trees import remove_tree
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.types import WorkspaceError

from . import plumbing
from .config_text import format_settings, without_credentials
from .configuration import signature
from .git_process import ENVIRONMENT, NO_PROGRAMS, execute, output_of, program
from .repositories import Repository
from .safe_contents import read_file

SHARED = ("objects", "refs", "logs", "reftable", "lfs", "rr-cache")
READ_ONLY = ("hooks", "info", "shallow", "git-crypt")
RULES_ABOVE = (".gitignore", ".gitattributes", ".lfsconfig", ".pre-commit-config.yaml")
UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply", "BISECT_LOG")
_HEAD = re.compile(rb"(ref: (?P<branch>refs/heads/\S+)|(?P<commit>[0-9a-f]{40,64}))\n")

IndexEntries = dict[bytes, list[bytes]]  # by path, as `git ls-files --stage` prints them


class SubfolderView:
    """One command's git folder. `own` is the user's, and `state` is where this one is kept."""

    def __init__(self, repository: Repository, own: str, state: Path) -> None:
        self.repository, self.own, self.state = repository, own, state / "subfolder"
        self.top, self.prefix = repository.top.path, os.fsencode(repository.prefix)
        self.private: Path | None = None
        self.writable = False
        self.head = read_file(f"{own}/HEAD")

    def show(self, box: bubblewrap.Sandbox, *, writable: bool) -> None:
        """Mount the history, unless it is damaged or holds no file of the workspace."""
        self.state.mkdir(parents=True, exist_ok=True)
        try:
            index = self._prepared_index()
            if not index.stat().st_size:
                return
            self.private = Path(tempfile.mkdtemp(dir=self.state))
            os.link(index, self.private / "first index")
        except (WorkspaceError, FileNotFoundError):
            return
        common, at, view = self.repository.common, f"{self.top}/.git", self.private / "git"
        view.mkdir()
        shutil.copy2(self.private / "first index", view / "index")  # git compares files' times with its own
        (view / "HEAD").write_bytes(self.head)
        box.show(str(view), at, writable=True)
        for name in (*SHARED, *READ_ONLY):
            box.show_if_there(f"{common}/{name}", f"{at}/{name}", writable=writable and name in SHARED)
        # Were it writable, `git pack-refs` would move the user's branches into a file that is thrown away.
        if os.path.exists(f"{common}/packed-refs"):
            box.show_if_there(f"{common}/packed-refs", f"{at}/packed-refs")
        else:
            box.add_file(f"{at}/packed-refs", b"", writable=False)
        settings = without_credentials(plumbing.parse_settings(read_file(f"{common}/config")))
        settings = [item for item in settings if not re.match(rb"core\.(worktree|bare|sparse)", item[0])]
        box.add_file(f"{at}/config", format_settings(settings), writable=False)
        for above in ("", *parents(self.repository.prefix)[:-1]):
            for name in RULES_ABOVE:
                box.show_if_there(os.path.join(self.top, above, name))
        self.writable = writable

    def finish(self) -> str:
        """Give the user's repository the command's HEAD and index. Returns a note for the agent, or ""."""
        if not self.private:
            return ""
        view = Folder(str(self.private / "git"), "")
        try:
            notes = [self._carry_index_over(self.private, view)] if self.writable else []
            if self.writable and (head := view.read("HEAD", 4096)) != self.head:
                self._carry_head_over(head)
            if any(map(view.stat, UNFINISHED)):
                notes.append("a merge, rebase or bisection must end in the command that began it")
        except (WorkspaceError, OSError) as error:
            notes = [f"the user's index or HEAD could not be brought up to date: {error}"]
        finally:
            remove_tree(self.private)
        return "".join(
            f"\n[The workspace is a subfolder of its repository, and {note}.]" for note in notes if note
        )

    def _prepared_index(self) -> Path:
        """The user's index with all beside the workspace marked, or an empty file if that is everything."""
        version = hashlib.sha256(repr(signature(f"{self.own}/index")).encode()).hexdigest()
        prepared = self.state / f"index {version}"
        if prepared.exists():
            return prepared
        for older in self.state.glob("index *"):
            if older != prepared:
                older.unlink(missing_ok=True)
        with tempfile.TemporaryDirectory(dir=self.state) as scratch:
            draft = Path(scratch, "index")
            shutil.copy2(f"{self.own}/index", draft)
            entries = self._entries(draft)
            beside = [
                path
                for path, stages in entries.items()
                if not path.startswith(self.prefix) and stages[0].endswith(b" 0")
            ]
            paths = b"".join(path + b"\0" for path in beside)
            self._update_index(draft, "--no-split-index", "--skip-worktree", "--stdin", input=paths)
            if not any(path.startswith(self.prefix) for path in entries):
                draft.write_bytes(b"")
            draft.replace(prepared)
        return prepared

    def _carry_index_over(self, private: Path, view: Folder) -> str:
        first, status = private / "first index", view.stat("index")
        if not status or status.st_mtime_ns == first.stat().st_mtime_ns:
            return ""
        (last := private / "last index").write_bytes(view.read("index", status.st_size))
        before, after = self._entries(first), self._entries(last)
        changed = [path for path in before.keys() | after.keys() if before.get(path) != after.get(path)]
        lines = []
        for path in changed:
            no_object = b"0" * len((before.get(path) or after[path])[0].split()[1])
            lines += [b"%s\t%s\0" % (entry, path) for entry in (b"0 %s 0" % no_object, *after.get(path, []))]
        if lines:
            self._update_index(Path(self.own, "index"), "--index-info", input=b"".join(lines))
        beside = sum(not path.startswith(self.prefix) for path in changed)
        return f"git could not update {beside} of the user's files beside it: tell them" * bool(beside)

    def _carry_head_over(self, head: bytes) -> None:
        if not (found := _HEAD.fullmatch(head)):
            raise WorkspaceError("the command left HEAD damaged")
        if found["branch"]:
            self._git(None, "symbolic-ref", "HEAD", os.fsdecode(found["branch"]))
        else:
            self._git(None, "update-ref", "--no-deref", "HEAD", found["commit"].decode())

    def _update_index(self, index: Path, *options: str, input: bytes) -> None:
        """Change an index, and keep its time.

        Git reads a file that is no older than the index, as it may have changed within the same second. It
        cannot do that for us, with an empty working folder, so a later time would hide such a change.
        """
        before = index.stat()
        self._git(index, "update-index", "-z", *options, input=input)
        os.utime(index, ns=(before.st_atime_ns, before.st_mtime_ns))

    def _entries(self, index: Path) -> IndexEntries:
        entries: IndexEntries = {}
        for line in self._git(index, "ls-files", "--stage", "-z").split(b"\0")[:-1]:
            details, _, path = line.partition(b"\t")
            entries.setdefault(path, []).append(details)
        return entries

    def _git(self, index: Path | None, *arguments: str, input: bytes | None = None) -> bytes:
        """Run plumbing on `index`, or on the user's. Its working folder is empty, so no filter can apply."""
        with suppress(FileExistsError):
            (self.state / "empty").mkdir()
        done = execute(
            [program(), *NO_PROGRAMS, f"--git-dir={self.own}", "--work-tree=.", *arguments],
            env=ENVIRONMENT | ({"GIT_INDEX_FILE": str(index)} if index else {}),
            input=input,
            git_folders=[self.own],
            cwd=self.state / "empty",
        )
        return output_of(done, arguments[0])
