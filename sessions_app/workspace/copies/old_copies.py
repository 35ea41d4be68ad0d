"""Converting what release 0.1.0 left: a copy at work, or unmerged work that only a branch holds.

Its copies were plain folders in `copies/`, whose first state is in the workspace's ledger.
"""

import json
import os
import shutil
import stat
from pathlib import Path

from sessions_app.workspace.files.folder import Folder, parents
from sessions_app.workspace.files.trees import remove_tree, walk
from sessions_app.workspace.files.versions import digest, digest_of, is_folder, mode_of
from sessions_app.workspace.git import plumbing
from sessions_app.workspace.tracking.plans import NEW_FOLDER
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.types.merges import report_of

from . import making, starts
from .file_versions import FileVersion, version_at, version_of
from .git_view import split_nul
from .handles import Copy

Content = tuple[int, bytes]  # with its mode


def convert(copy: Copy, newer_than: str, key: str = "", author: str = "") -> None:
    """Needs the copy's lock. `key` names a merge that 0.1.0 may have finished, and not yet reported."""
    if not (copy.state / "copies").exists() or copy.exists() or copy.record()["latest"]:
        return
    names = (f"copy {copy.name}", f"branch {copy.name}", f"merge {author} {key}")
    head, branch, merged = copy.with_store(lambda store: [store.fact(name) for name in names])
    if head is not None and _folder_of(copy).is_dir():
        _convert_folder(copy, newer_than)
    elif merged and not json.loads(merged)["conflicts"]:
        report = report_of("MERGED")
        copy.update_record(reports={key: report}, latest=key)
    elif branch:
        _convert_branch(copy, newer_than, branch, is_open=bool(merged))
    if copy.exists():
        remove(copy, author)


def remove(copy: Copy, author: str) -> None:
    def drop_rows(store: Store) -> None:
        for fact in ("copy", "snapshot", "branch"):
            store.set_fact(f"{fact} {copy.name}", None)
        store.sql("DELETE FROM facts WHERE instr(name, ?) = 1", [f"merge {author} "])
        store.sql("DELETE FROM files WHERE copy IN (?, ?)", [copy.name, f"{copy.name}/base"])

    if (copy.state / "copies").exists():
        copy.with_store(drop_rows)
        for path in (_folder_of(copy), f"{_folder_of(copy)} ready"):
            remove_tree(path)


def _folder_of(copy: Copy) -> Path:
    return copy.state / "copies" / copy.name


def _convert_folder(copy: Copy, newer_than: str) -> None:
    query = "SELECT path, version FROM files WHERE copy = ?"
    rows = copy.with_store(lambda store: store.sql(query, [f"{copy.name}/base"]).fetchall())
    base = {os.fsdecode(path): version for path, version in rows if not is_folder(version)}
    old, now = Folder(str(_folder_of(copy)), ""), {}
    for entry in walk(old.path):
        entry.enter = entry.path != ".git"
        if version := version_of(old, entry.path, entry.status):
            now[entry.path] = version
    changed = {
        path: now.get(path) for path in base.keys() | now.keys() if not _is(now.get(path), base.get(path))
    }

    def read_base(store: Store) -> dict[str, Content]:
        known = {path: base[path] for path in changed if path in base}
        return {path: (mode_of(version), store.content(version) or b"") for path, version in known.items()}

    _make(copy, newer_than, copy.with_store(read_base), changed, old)
    copy.open_marker.touch()


def _is(version: FileVersion | None, stored: str | None) -> bool:
    if not (version and stored):
        return False
    if version.is_large:  # 0.1.0 knew such a file by its size and time, and did not copy the time
        return digest_of(stored).startswith(f"{version.size}-")
    same_mode = version.is_link or version.mode == mode_of(stored)
    return same_mode and digest_of(stored) == digest(version.content)


def _convert_branch(copy: Copy, newer_than: str, branch: str, *, is_open: bool) -> None:
    """Its last commit is the work alone, with each file as it was on disk."""
    repository = starts.repository_for(copy.workspace)
    top, prefix = repository.top, repository.prefix
    if not (commit := plumbing.commit_of(top, f"refs/heads/{branch}")):
        return
    first_parent = plumbing.commit_of(top, f"{commit}^")
    compared = [first_parent, commit] if first_parent else ["--root", "--no-commit-id", commit]
    fields = split_nul(plumbing.run(top, "diff-tree", "-r", "-z", "--no-renames", *compared))
    before: dict[str, Content] = {}
    after: dict[str, FileVersion | None] = {}
    with copy.scratch() as scratch:
        results = Folder(str(scratch), "")
        for number, (details, name) in enumerate(zip(fields[::2], fields[1::2], strict=True)):
            old_mode, new_mode, old_blob, new_blob, action = details[1:].split()
            path = name.removeprefix(prefix)
            if action != "A":
                before[path] = (int(old_mode, 8), plumbing.run(top, "cat-file", "blob", old_blob))
            if action != "D":
                results.put(str(number), int(new_mode, 8), plumbing.run(top, "cat-file", "blob", new_blob))
            after[path] = version_at(results, str(number))
        copy.update_record(branch=branch, branch_commit=commit)
        _make(copy, newer_than, before, after)
    if is_open:
        copy.open_marker.touch()


def _make(
    copy: Copy,
    newer_than: str,
    before: dict[str, Content],
    after: dict[str, FileVersion | None],
    old: Folder | None = None,
) -> None:
    """Make a copy of the workspace as it is now, with the work's files in it and their older versions."""
    folder = making.make(copy, newer_than)
    (copy.home / "base").mkdir()
    base = Folder(f"{copy.home}/base", "")
    for path, (mode, content) in before.items():
        for parent in parents(path):
            base.put(parent, NEW_FOLDER, b"")
        base.put(path, mode, content)
    for path in sorted(after, key=lambda path: bool(after[path])):
        making.put(folder, path, after[path])
    if old:
        _take_commits(old, copy.home / "tree/.git")
    making.complete(copy, older_base=sorted(after))


def _take_commits(old: Folder, git: Path) -> None:
    """Bring over the objects and branches that the agent made."""
    for source, target in (("objects", "objects"), ("refs/heads", "refs/heads/before-upgrade")):
        status = old.stat(f".git/{source}")
        for entry in walk(f"{old.path}/.git/{source}") if status and stat.S_ISDIR(status.st_mode) else ():
            if stat.S_ISREG(entry.status.st_mode) and not entry.path.startswith("info/"):
                (git / target / entry.path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(f"{old.path}/.git/{source}/{entry.path}", git / target / entry.path)
