"""A copy's work: the changes that its agent made to files that git does not ignore."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import basename

from sessions_app.workspace.files.folder import Folder, parents

from . import commits
from .commits import Commits
from .differences import Differences
from .file_versions import Difference, FileVersion, are_same, version_at
from .git_view import nul_separated, split_nul
from .handles import Copy
from .starts import CopyStart

CHECK_IGNORE = 'cd "./$1"; git check-ignore --no-index -z --stdin || [ $? = 1 ]'
ADDED_ANYWAY = """
export GIT_DIR="$PWD/.git"; cd "./$1"; git ls-files -z --cached --ignored --exclude-standard || true
"""
CHECK_OUT = """
export GIT_INDEX_FILE="$GIT_DIR/other-index"; git read-tree "$2"
git diff-tree -r -z --name-only --diff-filter=d --ignore-submodules "$1" "$2" -- ":(literal)./$3" |
    git checkout-index -z --stdin --prefix="$GIT_DIR/base/"
git diff-tree -r -z --name-only --ignore-submodules "$1" "$2" -- ":(literal)./$3"
"""
STILL_DIFFERENT = """
export GIT_INDEX_FILE="$GIT_DIR/other-index"; git read-tree "$1"
git update-index --add -z --stdin; git diff-index --cached -z --name-only "$1"
"""


@dataclass
class CopyWork:
    copy: Copy
    start: CopyStart
    scratch: Path  # holds some of the versions, so it must outlast this
    commits: Commits
    files: dict[str, Difference] = field(default_factory=dict)
    made_folders: set[str] = field(default_factory=set)
    removed_folders: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)  # files that it wrote, which are not merged
    ignored_folders: set[str] = field(default_factory=set)  # that it made

    def __bool__(self) -> bool:
        return bool(self.files or self.made_folders or self.removed_folders)

    def nested_repository_of(self, path: str) -> str | None:
        return next(
            (folder for folder in parents(path)[::-1] if f"{folder}/.git" in self.start.ignored), None
        )


def find(copy: Copy, scratch: Path) -> CopyWork:
    start, folder = copy.start(), copy.folder()
    facts, found = start.facts, Differences(folder, start)
    work = CopyWork(copy, start, scratch, Commits(facts["commit"]))
    if commits.has_used_git(copy, facts):
        known = {facts["head"], *facts["refs"].values()}
        work.commits = commits.find(copy.git(scratch), "", known, facts["commit"], copy.own_branch())
    new = {path for path, (before, _) in found.files.items() if not before} | found.made_folders
    ignored = _ignored_among(work, new)
    if moved := _moved_while_ignored(start, found) | _renamed_while_ignored(start, found):
        ignored |= {path for path in new if not moved.isdisjoint((*parents(path), path))}
    for path, difference in found.files.items():
        if path not in ignored and not start.ignores(path):
            work.files[path] = difference
        elif difference[1]:
            work.ignored.add(path)
    work.ignored_folders = found.made_folders & ignored
    # A new folder that holds only ignored files, such as a cache that ignores itself, is not work.
    with_ignored = {parent for path in (*work.ignored, *work.ignored_folders) for parent in parents(path)}
    work.made_folders = found.made_folders - ignored - with_ignored
    work.removed_folders = found.removed_folders
    for path, before in _other_bases(work).items():
        work.files.pop(path, None)
        after = version_at(folder, path)
        if not (path in ignored or start.ignores(path) or are_same(before, after)):
            work.files[path] = (before, after)
    _drop_changes_of_line_ends(work)
    return work


def _ignored_among(work: CopyWork, new: set[str]) -> set[str]:
    ignored = {path for path in new if work.start.ignores(path) or ".git" in path.lower().split("/")}
    if not (asked := [f"./{path}" for path in new - ignored]):
        return ignored
    view = work.copy.git(work.scratch)
    prefix = view.repository.prefix
    by_rule = {path[2:] for path in split_nul(view.run(CHECK_IGNORE, prefix, stdin=nul_separated(asked)))}
    own, first = Folder(f"{work.copy.home}/tree", "").stat(".git/index"), work.start.path / "git/index"
    if by_rule and own and own.st_mtime_ns != os.stat(first).st_mtime_ns:
        added = split_nul(view.run(ADDED_ANYWAY, prefix))
        by_rule -= {part for path in added for part in (*parents(path), path)}
    return ignored | by_rule


def _moved_while_ignored(start: CopyStart, found: Differences) -> set[str]:
    """Where ignored paths arrived when their folder was moved. No rule may cover such a `.env` any more."""
    sources: dict[str, list[str]] = {}
    for path in found.removed_ignored:
        sources.setdefault(basename(path), []).append(path)
    moved = set()
    for path, (before, after) in found.files.items() if sources else ():
        if before or not (after and after.size):
            continue
        for place in (*parents(path), path):
            earlier = (source + path.removeprefix(place) for source in sources.get(basename(place), ()))
            if place in moved or any(are_same(version_at(start.files, old), after) for old in earlier):
                moved.add(place)
                break
    return {place for place in moved if place in found.made_folders or place in found.files}


def _renamed_while_ignored(start: CopyStart, found: Differences) -> set[str]:
    """The new files that hold what an ignored file no longer does, as `sed -i.bak` leaves of a `.env`."""
    left = [
        before
        for path, (before, _) in found.files.items()
        if path in start.ignored and before and before.size
    ]
    return {
        path
        for path, (before, after) in (found.files.items() if left else ())
        if not before and any(are_same(each, after) for each in left)
    }


def _other_bases(work: CopyWork) -> dict[str, FileVersion | None]:
    """The versions that the agent began from, where these are not the start's.

    If it checked out another commit, the files that this changed are not its work.
    """
    older = Folder(f"{work.copy.home}/base", "")
    bases = {path: version_at(older, path) for path in work.copy.inheritance()["older_base"]}
    if (commit := work.commits.base) != (began_at := work.start.facts["commit"]):
        view = work.copy.git(work.scratch)
        prefix = view.repository.prefix
        (checked_out := view.git_folder / "base" / prefix).mkdir(parents=True, exist_ok=True)
        for name in split_nul(view.run(CHECK_OUT, began_at, commit, prefix)):
            path = name.removeprefix(prefix)
            bases[path] = version_at(Folder(str(checked_out), ""), path)
        work.made_folders, work.removed_folders = set(), set()
    return bases


def _drop_changes_of_line_ends(work: CopyWork) -> None:
    """Leave out files that git has only written again with the line ends that its settings ask for."""
    suspects = [
        path
        for path, (before, after) in work.files.items()
        if before
        and after
        and before.git_mode == after.git_mode
        and before.content.replace(b"\r\n", b"\n") == after.content.replace(b"\r\n", b"\n")
        and not work.nested_repository_of(path)
    ]
    if suspects:
        view = work.copy.git(work.scratch)
        prefix = view.repository.prefix
        names = nul_separated([prefix + path for path in suspects])
        different = set(split_nul(view.run(STILL_DIFFERENT, work.commits.base, stdin=names)))
        for path in suspects:
            if prefix + path not in different:
                del work.files[path]
