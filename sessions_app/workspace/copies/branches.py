"""Keeping a copy's unmerged work, and its agent's commits, on branches of the user's repository."""

import hashlib
import re
from contextlib import suppress
from posixpath import basename

from sessions_app.workspace.files.folder import Folder, parents, shown
from sessions_app.workspace.git import plumbing
from sessions_app.workspace.tracking.plans import NEW_FILE, NEW_FOLDER
from sessions_app.workspace.types import WorkspaceError

from . import commits
from .copy_work import CopyWork
from .git_view import GitView, nul_separated, split_nul
from .handles import Copy
from .start_repository import refs_of
from .starts import repository_for

MESSAGE = "Work of a subagent that was not merged"
MOST_BRANCHES = 20
COMMIT = """
export GIT_INDEX_FILE="$GIT_DIR/other-index"; git read-tree "$1"
git update-index --force-remove -z --stdin <"$GIT_DIR/removed"
git update-index --add --replace -z --stdin
git commit-tree -p "$1" -m "$2" "$(git write-tree)"
"""
PACK = """
out=$GIT_DIR; [ -z "$1" ] || export GIT_DIR="$PWD/$1"
git rev-list --objects --ignore-missing --stdin >"$out/wanted"
git pack-objects -q --stdout <"$out/wanted" >"$out/pack"
"""


def keep_work(work: CopyWork) -> tuple[str, list[str]]:
    """Commit the work, through the user's filters, on the commit that it began from.

    Gives the branch, and the paths that it cannot hold.
    """
    copy, view = work.copy, work.copy.git(work.scratch)
    top, prefix, record = view.repository.top, view.repository.prefix, copy.record()
    left_out = not_for_a_branch(work)
    files = {prefix + path: after for path, (_, after) in work.files.items() if path not in left_out}
    (view.git_folder / "removed").write_bytes(nul_separated([path for path in files if not files[path]]))
    written = nul_separated([path for path in files if files[path]])
    commit = view.run(COMMIT, work.commits.base, MESSAGE, stdin=written).decode().strip()
    refs = refs_of(top).by_name
    _send(view, "", top, [commit], {work.start.facts["head"], *refs.values()})
    _send_large_files(work, Folder(str(view.git_folder), ""))
    branch = record["branch"] or copy.own_branch()
    if refs.get(f"refs/heads/{branch}") not in (None, record["branch_commit"]) or not _point(
        top, branch, commit
    ):
        branch = f"{copy.own_branch()}-{commit[:7]}"  # the user has made the other their own
        plumbing.run(top, "update-ref", f"refs/heads/{branch}", commit, writes=True)
    copy.update_record(branch=branch, branch_commit=commit)
    return branch, sorted(map(shown, left_out))


def not_for_a_branch(work: CopyWork) -> set[str]:
    """The paths of the work that a commit in the workspace's repository cannot hold."""
    return set(filter(work.nested_repository_of, work.files)) | _unfilterable(
        work.copy.git(work.scratch), work
    )


def delete_work_branch(copy: Copy) -> str:
    """Delete it, unless the user has committed on it or checked it out. Gives the commit that it had."""
    record = copy.record()
    if branch := record["branch"]:
        top = repository_for(copy.workspace).top
        with suppress(WorkspaceError):
            if plumbing.commit_of(top, f"refs/heads/{branch}") == record["branch_commit"]:
                plumbing.run(top, "branch", "--quiet", "-D", branch, writes=True)
        copy.update_record(branch="", branch_commit="")
    return record["branch_commit"]


def keep_commits(work: CopyWork) -> list[str]:
    """Give each line of the agent's own commits a branch, in submodules too. Returns what to call them."""
    kept = []
    if work.commits.tips:
        view = work.copy.git(work.scratch)
        kept += _keep_tips(work, view, "", view.repository.top, work.commits.tips)
        _send_large_files(work, Folder(f"{work.copy.home}/tree", ""), ".git/")
    written_to = {work.nested_repository_of(path) for path in work.ignored if "/.git/objects/" in path}
    for path in sorted(filter(None, written_to)):
        view, root = work.copy.git(work.scratch), f"{work.copy.workspace.path}/{path}"
        top, inside = Folder(root, root, work.copy.workspace.hidden), f"{view.repository.prefix}{path}/"
        refs = refs_of(top)
        tips = commits.find(view, inside, set(refs.by_name.values()), refs.head, "").tips
        kept += [f"{name} (in {shown(path)})" for name in _keep_tips(work, view, inside, top, tips)]
    return kept


def _keep_tips(work: CopyWork, view: GitView, inside: str, top: Folder, tips: dict[str, str]) -> list[str]:
    refs, kept = refs_of(top), []
    if len(tips) > MOST_BRANCHES:
        raise WorkspaceError(f"it made over {MOST_BRANCHES} branches")
    _send(view, f"{inside}.git", top, list(tips), {refs.head, *refs.by_name.values()})
    for commit, name in tips.items():
        branch = f"{work.copy.own_branch()}-{re.sub(r'[^A-Za-z0-9_]+', '-', name)[:60]}"
        if refs.by_name.setdefault(f"refs/heads/{branch}", commit) != commit:
            branch += f"-{commit[:7]}"
        plumbing.run(top, "update-ref", f"refs/heads/{branch}", commit, writes=True)
        kept.append(branch)
    return kept


def _point(top: Folder, branch: str, commit: str) -> bool:
    """Git refuses if the branch is checked out."""
    try:
        plumbing.run(top, "branch", "--force", "--no-track", branch, commit, writes=True)
    except WorkspaceError:
        return False
    return True


def _unfilterable(view: GitView, work: CopyWork) -> set[str]:
    """With no sandbox no filter runs, and a file that it would encrypt must not be stored as it is."""
    if view.runs_filters:
        return set()
    prefix = view.repository.prefix
    names = nul_separated([prefix + path for path in work.files])
    fields = split_nul(view.run("git check-attr -z --stdin filter", stdin=names))
    values = zip(fields[::3], fields[2::3], strict=True)
    return {name.removeprefix(prefix) for name, value in values if value not in ("unspecified", "unset")}


def _send(view: GitView, source: str, top: Folder, tips: list[str], known: set[str]) -> None:
    """Copy to the repository at `top` the objects that it lacks, from `source` or else the view's own."""
    wanted = [*tips, *(f"^{commit}" for commit in known if commit)]
    view.run(PACK, source, stdin="".join(f"{line}\n" for line in wanted).encode())
    with open(Folder(str(view.git_folder), "").open("pack"), "rb") as pack:
        plumbing.run(top, "unpack-objects", "-q", stdin=pack, writes=True)


def _send_large_files(work: CopyWork, source: Folder, inside: str = "") -> None:
    """Copy the files of git-lfs that the new commits point to."""
    common = repository_for(work.copy.workspace).common
    for folder, path in (
        (source, f"{inside}lfs/objects"),
        (Folder(f"{work.start.path}/history", ""), "lfs/objects"),
    ):
        for name in _names_below(folder, path, 3):
            _send_large_file(folder, f"{path}/{name}", Folder(common, ""), f"lfs/objects/{name}")


def _names_below(folder: Folder, path: str, depth: int) -> list[str]:
    try:
        names = folder.names(path)
    except OSError:
        return []
    if depth == 1:
        return names
    return [
        f"{name}/{inner}" for name in names for inner in _names_below(folder, f"{path}/{name}", depth - 1)
    ]


def _send_large_file(source: Folder, path: str, target: Folder, to: str) -> None:
    with open(source.open(path), "rb") as file:
        if target.stat(to) or hashlib.file_digest(file, "sha256").hexdigest() != basename(to):
            return
    for folder in parents(to):
        if not target.stat(folder):
            target.put(folder, NEW_FOLDER, b"")
    target.adopt(to, NEW_FILE, f"{source.path}/{path}")
