"""Making a commit of a session's changes alone, apart from the user's index, HEAD and objects."""

import os
import re
import stat
import tempfile
from pathlib import Path
from typing import NamedTuple

from sessions_app.workspace.files.folder import Folder, parents
from sessions_app.workspace.types import WorkspaceError

from . import users_git
from .git_process import execute, program
from .repositories import git_folders_at, repository_of
from .user_settings import GitAuthor

_LFS_POINTER = re.compile(
    rb"^version https://git-lfs\.github\.com/spec/v1\n(?:.*\n)*?oid sha256:(\w{64})$", re.M
)
LARGEST_POINTER = 1024

FileState = tuple[int, bytes] | None  # its mode and content, if it exists
TreeFile = tuple[str, str] | None  # its mode and object id in a tree, if it is there


class ChangedFile(NamedTuple):
    path: str  # in the workspace
    before: FileState
    after: FileState


class WorkCommit:
    """The commit for one publication. All that git writes for it goes into the empty folder `scratch`."""

    def __init__(self, folder: Folder, author: GitAuthor, scratch: Path) -> None:
        if not (repository := repository_of(folder)) or (repository.prefix and not author.is_operator):
            raise WorkspaceError("The workspace is not a git repository, so there is nothing to publish on.")
        self.folder, self.author, self.scratch, self.repository = folder, author, scratch, repository
        self.own = git_folders_at(repository.top.path)[0]
        (scratch / "objects/info").mkdir(parents=True)
        (scratch / "objects/info/alternates").write_bytes(os.fsencode(f"{repository.common}/objects\n"))
        self.head = self.text("rev-list", "--ignore-missing", "--max-count=1", "HEAD", "--")
        self.base = self.text("rev-parse", "HEAD^{tree}") if self.head else self.text("mktree", input=b"")
        self.tree = self.base
        self.mixed: set[str] = set()  # paths whose changes could not be parted from others' uncommitted ones
        self.left_out: list[str] = []

    def add(self, files: list[ChangedFile]) -> None:
        """Apply these changes to HEAD's files, and set `tree`."""
        nested = {path for file in files for path in parents(file.path) if self.folder.stat(f"{path}/.git")}
        self.left_out = [file.path for file in files if nested.intersection(parents(file.path))]
        named = {self.repository.prefix + f.path: f for f in files if nested.isdisjoint(parents(f.path))}
        if not named:
            return
        before = self._tree_with("before", {path: file.before for path, file in named.items()})
        self.tree = self._tree_with("after", {path: file.after for path, file in named.items()})
        changed, corrections = self.differences(self.base, self.tree), []
        query = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        for path in os.fsdecode(self.git(*query, files=Path(self.repository.top.path))).split("\0"):
            if path in changed and not changed[path][0]:  # a new file that `git add` would pass over
                corrections.append(os.fsencode(f"0 {'0' * len(self.base)}\t{path}\0"))
                self.left_out.append(named.pop(path).path)
        # Where a file was not as in HEAD when the session first changed it, the user had uncommitted
        # changes in it, or it has been committed since.
        for path, (committed, first) in self.differences(self.base, before).items():
            if path not in named or path not in changed:
                continue
            last = changed[path][1]
            if self._is_as_left(named[path]) and self._was_ever_committed(path, first, committed):
                continue
            if merged := self._merged(first, committed, last):
                corrections.append(os.fsencode(f"{merged[0]} {merged[1]}\t{path}\0"))
            else:
                self.mixed.add(path)
        if corrections:
            self.git("update-index", "-z", "--index-info", input=b"".join(corrections))
            self.tree = self.text("write-tree")

    def commit(self, message: str) -> str:
        """The commit of `tree` on top of HEAD, or HEAD itself if that has all the work."""
        if self.tree == self.base:
            return self.head
        parent = ["-p", self.head] if self.head else []
        return self.text("commit-tree", "--no-gpg-sign", *parent, self.tree, input=message.encode())

    def differences(self, old: str, new: str) -> dict[str, tuple[TreeFile, TreeFile]]:
        """What each file that differs between two trees is in the one and in the other."""
        fields = os.fsdecode(self.git("diff-tree", "-r", "-z", "--no-renames", old, new)).split("\0")[:-1]
        found = {}
        for details, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, _ = details[1:].split()
            found[path] = (
                (old_mode, old_id) if int(old_mode) else None,
                (new_mode, new_id) if int(new_mode) else None,
            )
        return found

    def large_files(self, revisions: bytes) -> dict[str, str]:
        """Where the contents are, by object id, of the Git LFS files that these revisions bring."""
        stores = [
            place
            for place in (f"{self.scratch}/lfs", f"{self.repository.common}/lfs")
            if os.path.isdir(place)
        ]
        if not stores:
            return {}
        query = ("--objects", "--no-object-names", f"--filter=blob:limit={LARGEST_POINTER}", "--stdin")
        small = self.git("cat-file", "--batch", input=self.git("rev-list", *query, input=revisions))
        paths = {
            oid: [f"{store}/objects/{oid[:2]}/{oid[2:4]}/{oid}" for store in stores]
            for oid in map(bytes.decode, _LFS_POINTER.findall(small))
        }
        return {oid: path for oid, places in paths.items() for path in places if os.path.isfile(path)}

    def git(self, *arguments: str, input: bytes | None = None, files: Path | None = None) -> bytes:
        """Run the user's git on this commit's own index and objects, with `files` as the working folder."""
        variables = {
            "GIT_DIR": str(self.own),
            "GIT_WORK_TREE": str(files or self.scratch),
            "GIT_INDEX_FILE": f"{self.scratch}/index",
            "GIT_OBJECT_DIRECTORY": f"{self.scratch}/objects",
            "GIT_LITERAL_PATHSPECS": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
        }
        settings = (
            f"lfs.storage={self.scratch}/lfs",
            "log.showSignature=false",
            "core.splitIndex=false",
            "core.sparseCheckout=false",
        )
        options = ["-C", variables["GIT_WORK_TREE"], *(word for each in settings for word in ("-c", each))]
        with tempfile.TemporaryFile(dir=self.scratch) as stdin:
            stdin.write(input or b"")
            stdin.seek(0)
            return users_git.run(
                self.folder,
                self.author,
                *options,
                *arguments,
                stdin=stdin,
                env=variables,
                scratch=str(self.scratch),
            )

    def text(self, *arguments: str, input: bytes | None = None) -> str:
        return self.git(*arguments, input=input).decode(errors="replace").strip()

    def _tree_with(self, name: str, states: dict[str, FileState]) -> str:
        """HEAD's tree with these files in it, as the user's filters and line-end rules store them."""
        (place := self.scratch / name).mkdir()
        files = Folder(str(place), str(place))
        for path, state in states.items():
            if state:
                for parent in parents(path):
                    files.put(parent, stat.S_IFDIR | 0o700, b"")
                files.put(path, state[0] | stat.S_IRUSR, state[1])
        self.git("read-tree", self.base)
        # Removals go first, so that a folder can take a file's name.
        for option, exists in (("--force-remove", False), ("--add", True)):
            if paths := b"".join(
                os.fsencode(f"{p}\0") for p, state in states.items() if bool(state) == exists
            ):
                self.git("update-index", option, "--replace", "-z", "--stdin", input=paths, files=place)
        return self.text("write-tree")

    def _is_as_left(self, file: ChangedFile) -> bool:
        """Whether nobody has changed the file since the session last did."""
        status = self.folder.stat(file.path)
        if not (status and file.after):
            return not status and not file.after
        if stat.S_ISLNK(status.st_mode):
            return self.folder.read_link(file.path) == file.after[1]
        return self.folder.read(file.path, len(file.after[1]) + 1) == file.after[1]

    def _was_ever_committed(self, path: str, first: TreeFile, committed: TreeFile) -> bool:
        """Whether the session began from a committed version of the file, or made the file."""
        if not (first and committed):
            return not first
        return bool(
            self.git("log", "-1", "--format=%H", "-s", f"--find-object={first[1]}", self.head, "--", path)
        )

    def _merged(self, first: TreeFile, committed: TreeFile, last: TreeFile) -> TreeFile:
        """The committed version with the session's changes alone, if they can be applied to it."""
        if not (first and committed and last) or any(
            side[0][:3] != "100" for side in (first, committed, last)
        ):
            return None
        sides = {"committed": committed, "first": first, "last": last}
        for name, (_, object_id) in sides.items():
            (self.scratch / f"{name} version").write_bytes(self.git("cat-file", "blob", object_id))
        command = [
            program(),
            f"--git-dir={os.devnull}",
            "merge-file",
            "-p",
            *(f"{name} version" for name in sides),
        ]
        merge = execute(command, cwd=self.scratch)
        if merge.returncode:
            return None
        mode = last[0] if last[0] != first[0] else committed[0]
        return mode, self.text("hash-object", "-w", "--no-filters", "--stdin", input=merge.stdout)
