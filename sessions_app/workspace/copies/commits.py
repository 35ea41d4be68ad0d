"""What an agent did in its copy's repository: the commits that it made, and where it left HEAD."""

import os
from dataclasses import dataclass, field

from sessions_app.workspace.files.folder import Folder

from .git_view import GitView
from .handles import Copy
from .starts import StartFacts

# The agent may have damaged its repository, and then there is nothing to find in it.
TIPS = """
export GIT_DIR="$PWD/$1.git"
git rev-parse -q --verify 'HEAD^{commit}' || echo
git symbolic-ref -q HEAD || echo
git merge-base --is-ancestor "$2" HEAD && echo yes || echo
git for-each-ref --format='%(objectname) %(refname:lstrip=2)' refs/heads || true
git rev-list --walk-reflogs refs/stash -- | sed 's/$/ stash/'
"""
NEW_COMMITS = 'export GIT_DIR="$PWD/$1.git"; git rev-list --ignore-missing --parents --stdin'


@dataclass
class Commits:
    base: str  # the commit that its files were changed from
    tips: dict[str, str] = field(default_factory=dict)  # of its new commits: a name for each, by its id


def has_used_git(copy: Copy, facts: StartFacts) -> bool:
    """Whether it may have made a commit or moved HEAD. Most agents do neither, and then git need not run."""
    tree, ref = Folder(f"{copy.home}/tree", ""), f"refs/heads/{copy.own_branch()}"
    try:
        objects = set(tree.names(".git/objects")) - {"info"}
    except OSError:
        return False
    began_at = (os.fsencode(f"ref: {ref}\n"), f"{facts['commit']}\n".encode())
    return bool(objects) or (tree.read(".git/HEAD", 500), tree.read(f".git/{ref}", 500)) != began_at


def find(view: GitView, path: str, known: set[str], began_at: str, branch: str) -> Commits:
    """Look at the repository at `path`, which is empty or ends in a slash. `known` commits are not new."""
    head, head_ref, descends, *lines = os.fsdecode(view.run(TIPS, path, began_at)).split("\n")[:-1]
    named = [line.split(" ", 1) for line in lines] + [[head, "detached"]] * bool(head)
    tips = {commit: "commits" if name == branch else name for commit, name in reversed(named)}
    asked = [*tips, *(f"^{commit}" for commit in known | {began_at} if commit)]
    listing = (
        view.run(NEW_COMMITS, path, stdin="".join(f"{line}\n" for line in asked).encode()) if tips else b""
    )
    parents = {ids[0]: ids[1:] for ids in map(str.split, listing.decode().splitlines())}
    base = began_at if descends and head_ref == f"refs/heads/{branch}" else head
    while base in parents:  # back along its own commits, to the one that it checked out
        base = next(iter(parents[base]), "")
    return Commits(base or began_at, {commit: name for commit, name in tips.items() if commit in parents})
