"""Keeping a private copy's work on a branch of the user's repository."""

import os
import shutil
import tempfile
import time
from typing import IO

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.files.versions import as_file
from sessions_app.workspace.git import plumbing
from sessions_app.workspace.git.repositories import Repository, repository_of
from sessions_app.workspace.tracking.edit_log import Step
from sessions_app.workspace.tracking.patches import git_id, git_mode, quoted
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.types import WorkspaceError


def repository_for(folder: Folder) -> Repository:
    if repository := repository_of(folder):
        return repository
    raise WorkspaceError("Isolation needs a git repository, and this workspace is not in one. Leave it out.")


def name_for(top: Folder, copy: Folder) -> str:
    """Git allows no branch below another's name."""
    return f"retinue{'-' if plumbing.commit_of(top, 'refs/heads/retinue') else '/'}{copy.copy}"


def keep(store: Store, folder: Folder, copy: Folder, work: dict[str, Step]) -> str:
    """The last commit is the work alone. Uncommitted changes that it built on are in one before it."""
    top, _, prefix, _ = repository_for(folder)
    branch, start = name_for(top, copy), store.fact(f"copy {copy.copy}")
    files = {
        path: (as_file(old), as_file(new))
        for path, (old, new) in work.items()
        if as_file(old) != as_file(new)
    }
    committed = {}
    for entry in plumbing.run(top, "ls-tree", "-rz", start).split(b"\0")[:-1] if start else []:
        details, _, name = entry.partition(b"\t")
        committed[os.fsdecode(name)] = details.split()[2]
    uncommitted = {
        path: old
        for path, (old, _) in files.items()
        if (content := store.content(old)) is not None
        and committed.get(prefix + path) != (git_id(content) if old else None)
    }
    ancestry = [f"from {start}\n"] if start else []
    if earlier := plumbing.commit_of(top, f"refs/heads/{branch}"):  # an earlier run's work stays reachable
        ancestry.append(f"merge {earlier}\n")
    commits = [("Uncommitted changes that the subagent started from", uncommitted)] if uncommitted else []
    commits.append(
        ("Work of a subagent that was not merged", {path: new for path, (_, new) in files.items()})
    )
    with tempfile.TemporaryFile(dir=store.home) as stream:
        for message, versions in commits:
            committer = f"committer Retinue <retinue@localhost> {int(time.time())} +0000"
            header = f"commit refs/heads/{branch}\n{committer}\ndata {len(message)}\n{message}\n"
            stream.write("".join([header, *ancestry]).encode())
            ancestry = []
            for path in sorted(versions, key=lambda path: bool(versions[path])):  # deletions first
                _write_file(stream, store, copy, prefix, path, versions[path])
        stream.write(b"done\n")
        stream.seek(0)
        plumbing.run(top, "fast-import", "--quiet", "--done", stdin=stream, writes=True)
    store.set_fact(f"branch {copy.copy}", branch)
    return branch


def _write_file(stream: IO[bytes], store: Store, copy: Folder, prefix: str, path: str, version: str) -> None:
    name = quoted(prefix + path)
    if not version:
        stream.write(b"D %s\n" % name)
        return
    stream.write(b"M %s inline %s\n" % (git_mode(version), name))
    if (content := store.content(version)) is not None:
        stream.write(b"data %d\n%s\n" % (len(content), content))
        return
    with open(copy.open(path), "rb") as large:
        stream.write(b"data %d\n" % os.fstat(large.fileno()).st_size)
        shutil.copyfileobj(large, stream)
