"""The repository that each copy of a start begins with.

It has the user's settings, hooks, index and refs, and borrows their objects, so nothing done in it can touch
their branches or stash. Their uncommitted work is its last commit. So `git stash`, `reset` and `clean` in a
copy take away only the agent's own changes.
"""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.files.trees import remove_tree, walk
from sessions_app.workspace.files.versions import digest
from sessions_app.workspace.git import copy_mounts, plumbing
from sessions_app.workspace.git.config_text import Setting, format_settings, without_credentials
from sessions_app.workspace.git.configuration import configuration_of
from sessions_app.workspace.git.repositories import Repository, git_folders_at, is_anchored
from sessions_app.workspace.types import WorkspaceError

from .copying import copy_entry
from .git_view import GitView, split_nul
from .listings import source_stamp

SHARED_FILES = ("hooks", "info", "shallow", "git-crypt", "crypt")  # the last two hold filters' keys
REFS = ("HEAD", "index", "refs", "packed-refs", "reftable")
DROPPED_SETTINGS = (
    *(b"include.", b"includeif.", b"core.worktree", b"core.bare", b"core.fsmonitor"),
    *(b"extensions.worktreeconfig", b"extensions.refstorage"),
)
OWN_SETTINGS = [
    # A copied file keeps its size and its time of change, so the user's index describes it too.
    (b"core.checkStat", b"minimal"),
    (b"core.trustctime", b"false"),
    (b"core.untrackedCache", b"false"),
    (b"core.splitIndex", b"false"),
    (b"gc.auto", b"0"),
    (b"maintenance.auto", b"false"),
]
UNCOMMITTED = "Uncommitted changes that the subagent started from"
COMMIT = """
if [ -n "$1" ]; then
    git ls-files -z -- ":(exclude,literal)$1" | git update-index --skip-worktree -z --stdin
fi
git update-index -q --unmerged --refresh >&2 || true
git diff-files -z --name-only --diff-filter=D -- ":(literal)./$1" | git update-index --force-remove -z --stdin
git ls-files -z --modified --others --exclude-standard -- "$2" |
    git update-index --add --remove --replace -z --stdin
tree=$(git write-tree)
if [ -n "$3" ] && [ "$tree" = "$(git rev-parse "$3^{tree}")" ]; then echo "$3"
else git commit-tree ${3:+-p "$3"} -m "$4" "$tree"; fi
"""


class Refs(NamedTuple):
    head: str  # empty before the first commit
    by_name: dict[str, str]


def refs_of(top: Folder) -> Refs:
    names = ("refs/heads", "refs/tags", "refs/remotes", "refs/notes")
    listing = plumbing.run(top, "for-each-ref", "--format=%(refname) %(objectname)", *names)
    by_name = dict(line.split(" ") for line in os.fsdecode(listing).split("\n")[:-1])
    return Refs(plumbing.commit_of(top, "HEAD"), by_name)


def signature(repository: Repository) -> str:
    """A digest that changes when anything does that `build` takes from the repository."""
    private, now = git_folders_at(repository.top.path)[0] or repository.common, time.time_ns()
    paths = {f"{folder}/{name}" for folder in (private, repository.common) for name in (*SHARED_FILES, *REFS)}
    entries = (entry for path in sorted(paths) for entry in walk(path) if not entry.finished)
    stamps = [source_stamp(entry.status, now) for entry in entries if not entry.is_folder]
    settings = configuration_of(private, repository.common).entries
    return digest(repr([stamps, settings, repository.rules, repository.prefix]).encode())


def settings_for_copy(settings: list[Setting]) -> bytes:
    kept = [(name, value) for name, value in settings if not name.startswith(DROPPED_SETTINGS)]
    return format_settings(without_credentials(kept) + OWN_SETTINGS)


def build(start: Path, folder: Folder, repository: Repository, refs: Refs) -> GitView:
    """Make the repository folder `start/git`. Its new objects go to `start/history`, which copies share."""
    git, home = start / "git", start.parents[1]
    for name in ("objects/info", "refs/heads", "info"):
        (git / name).mkdir(parents=True)
    (start / "history").mkdir()
    common, private = repository.common, git_folders_at(repository.top.path)[0] or repository.common
    for name in SHARED_FILES:
        _copy_tree(Folder(common, common), name, git)
    for name in os.listdir(private):
        if name in ("index", "info") or name.startswith("sharedindex."):
            _copy_tree(Folder(private, private), name, git)
    entries = configuration_of(private, common).entries  # with those of the files that are included
    (git / "config").write_bytes(
        settings_for_copy([(each.name, each.value) for each in entries if each.is_local])
    )
    (git / "HEAD").write_text("ref: refs/heads/retinue/unborn\n")
    packed = "".join(f"{commit} {name}\n" for name, commit in refs.by_name.items())
    (git / "packed-refs").write_bytes(os.fsencode(packed))
    if repository.prefix:  # a copy lacks the .gitignore files above it
        exclude(git, [_from_the_top(repository.prefix, rule) for rule in repository.rules])
    borrowed = copy_mounts.borrowed_folder(home)
    borrowed.mkdir(exist_ok=True)
    for name in copy_mounts.BORROWED:
        if os.path.realpath(borrowed / name) != f"{common}/{name}":
            (borrowed / name).unlink(missing_ok=True)
            (borrowed / name).symlink_to(f"{common}/{name}")
    (git / "objects/info/alternates").write_text(f"{borrowed}/objects\n")
    return GitView(folder, repository, home, git)


def ignored_in(view: GitView, path: str) -> set[str]:
    """The outermost paths that git ignores in the workspace, or in the repository nested at `path`."""
    prefix, query = (
        view.repository.prefix,
        "git ls-files -z --others --ignored --exclude-standard --directory",
    )
    if path:
        script = f'unset GIT_DIR GIT_WORK_TREE; cd "./$1"; {query} || true'
        found = [f"{path}/{name}" for name in split_nul(view.run(script, prefix + path))]
    else:
        found = split_nul(view.run(f'cd "./$1"; {query}', prefix))
    # Git also lists a folder that only happens to hold nothing but ignored files, and then those too.
    above = {name.rstrip("/").rpartition("/")[0] for name in found}
    return {name.rstrip("/") for name in found} - above


def commit_uncommitted(view: GitView, head: str) -> str:
    """Commit what differs from `head`, and give the commit at which copies begin."""
    prefix, git = view.repository.prefix, view.git_folder
    paths = f":(literal{'' if view.runs_filters else ',attr:!filter'})./{prefix}"
    try:
        commit = view.run(COMMIT, prefix, paths, head, UNCOMMITTED).decode().strip()
    except WorkspaceError as error:
        raise WorkspaceError(f"No private copy could be made, as {error}") from None
    history = git.parent / "history"
    for name in copy_mounts.BORROWED:
        with suppress(FileNotFoundError):
            (git / name).rename(history / name)
    remove_tree(git / "users-settings")
    (git / "objects/info").mkdir(parents=True)
    borrowed = (history / "objects/info/alternates").read_text()
    (git / "objects/info/alternates").write_text(f"{history}/objects\n{borrowed}")
    return commit


def exclude(git: Path, rules: list[str]) -> None:
    with open(git / "info/exclude", "ab") as file:
        file.write(os.fsencode("".join(f"\n{rule}" for rule in rules) + "\n"))


def literal_rule(path: str) -> str:
    return "/" + "".join(
        f"\\{letter}" if letter in "\\*?[ " else letter for letter in path.replace("\n", "?")
    )


def _from_the_top(prefix: str, rule: str) -> str:
    sign = "!" * rule.startswith("!")
    pattern = rule.removeprefix(sign)
    return (
        sign + literal_rule(prefix) + (pattern.removeprefix("/") if is_anchored(pattern) else f"**/{pattern}")
    )


def _copy_tree(source: Folder, path: str, target: Path) -> None:
    status = source.stat(path)
    if not status or path.endswith(".sample") or path == "info/refs":
        return
    if stat.S_ISDIR(status.st_mode):
        (target / path).mkdir(exist_ok=True)
        for name in source.names(path):
            _copy_tree(source, f"{path}/{name}", target)
    elif not stat.S_ISLNK(status.st_mode) or path.startswith("hooks/"):
        (target / path).unlink(missing_ok=True)
        parent, _, name = path.rpartition("/")
        with source.inside(parent) as descriptor:
            copy_entry(descriptor, name, str(target / path))
