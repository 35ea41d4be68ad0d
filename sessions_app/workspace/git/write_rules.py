"""Which paths of a workspace an agent may not write, because the user's own git would run what is there."""

import os
import re
import shlex
from collections import defaultdict
from contextlib import suppress
from posixpath import basename, dirname, join

from sessions_app.workspace.files.folder import Folder, parents, shown, within
from sessions_app.workspace.types import WorkspaceError

from .configuration import configuration_of, expanded
from .git_folders import SHAPE_NAMES, exists, git_folder_above, has_shape, is_dot_git, links_and_target
from .repositories import git_folders_at, repository_of

_NAMES_A_PROGRAM = re.compile(
    rb"""core\.(fsmonitor|editor|pager|sshcommand|askpass|gitproxy|alternaterefscommand) | sequence\.editor
    |filter\..*\.(clean|smudge|process) | diff\.(external|.*\.(textconv|command)) | merge\..*\.driver
    |credential\.(.*\.)?helper | gpg\.(.*\.)?program | pager\..* | interactive\.difffilter
    |(difftool|mergetool|trailer)\..*\.(cmd|path|command) | hook\..*\.command""",
    re.VERBOSE,
)
_STATE_FOLDER = re.compile(rb"(?<![^/])[0-9a-f]{32}(?![^/])")


def protected_paths(top: str) -> list[str]:
    """The settings files, hooks and programs that git uses in the working folder `top`, wherever they are."""
    git_folder, common = git_folders_at(top)
    configuration = configuration_of(git_folder, common)
    own = (
        f"{common}/config",
        f"{git_folder}/config.worktree",
        f"{git_folder}/HEAD",
    )  # these have rules of their own
    named = [path for path in configuration.files if path not in own]
    hook_folders = [f"{common}/hooks"] if common else []
    for _, _, name, value in configuration.entries:
        if name in (b"core.hookspath", b"init.templatedir") and value:
            hook_folders.append(folder := expanded(value, top).rstrip("/"))
            # Husky's hooks are stubs in `.husky/_` that run the scripts beside that folder.
            named.append(dirname(folder) if basename(folder) == "_" else folder)
        elif _NAMES_A_PROGRAM.fullmatch(name):
            with suppress(ValueError):
                words = shlex.split(os.fsdecode(value.removeprefix(b"!")))
                named += [join(top, word) for word in words[:1] if "/" in word]
                named += [join(top, word) for word in words[1:] if os.path.isfile(join(top, word))]
    for folder in hook_folders:
        with suppress(OSError):
            named += filter(os.path.islink, [folder, *(join(folder, name) for name in os.listdir(folder))])
    # Hooks that lie in the working folder itself cannot be told from the project's files.
    return sorted({step for path in named for step in links_and_target(path) if not within(top, step)})


class ProtectedPaths:
    """The protected paths of a workspace's repository and of those nested in it. Good for one call."""

    def __init__(self, folder: Folder) -> None:
        repository = repository_of(folder)
        self.root, self.top = folder.root, repository.top.path if repository else folder.root
        self._by_top: dict[str, list[str]] = {}

    def of(self, top: str) -> list[str]:
        if top not in self._by_top:
            self._by_top[top] = [path.lower() for path in protected_paths(top)]
        return self._by_top[top]

    def exempt(self, top: str) -> None:
        """Protect nothing for the repository at `top`, whose files are about to be checked out."""
        self._by_top[top] = []

    def covers(self, path: str, *, or_leads_to: bool = False) -> bool:
        """Whether `path` is protected or, with `or_leads_to`, is a folder above a protected path."""
        tops = [top for top in parents(path) if within(top, self.root) and exists(f"{top}/.git")]
        lower = path.lower()
        return any(
            within(lower, protected) or (or_leads_to and within(protected, lower))
            for top in {self.top, *tops}
            for protected in self.of(top)
        )


def leads_to_a_sandbox(folder: Folder, link_text: bytes) -> bool:
    """Whether a symlink could lead to a sandbox's home or /tmp, where an agent may write any hook.

    Those are in a workspace's state folder, so any chain of symlinks to them spells that folder's name.
    """
    names = _STATE_FOLDER.findall(link_text.lower())
    return any(exists(join(hidden, name.decode())) for name in names for hidden in folder.hidden)


def refused_among(folder: Folder, paths: list[str]) -> list[str]:
    """Those of these relative paths that a file tool or a merge may not write, were it to write them all."""
    if folder.copy:  # only Retinue's sandboxed git reads a private copy, and its merge is checked
        return [path for path in paths if ".git" in path.lower().split("/")]
    protected = ProtectedPaths(folder)
    adding: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        for step in (*parents(path), path):
            if (name := basename(step).lower()) in SHAPE_NAMES:
                adding[dirname(step)].add(name)
    shaped = {name for name, names in adding.items() if has_shape(join(folder.path, name), frozenset(names))}

    def is_refused(path: str) -> bool:
        full = join(folder.path, path)
        if is_dot_git(full) or git_folder_above(full, folder.path) or shaped & {"", *parents(path)}:
            return True
        return protected.covers(full, or_leads_to=not os.path.isdir(full) and full not in folders)

    folders = {join(folder.path, parent) for path in paths for parent in parents(path)}
    return list(filter(is_refused, paths))


def refuse_writes(folder: Folder, paths: list[str]) -> None:
    """Raise WorkspaceError if a file tool or a merge may not write these relative paths."""
    if refused := refused_among(folder, paths):
        raise WorkspaceError(
            f"{shown(refused[0])} cannot be written: it is inside .git or is one of git's hooks or settings, "
            "and git runs what it finds there. Ask the user to change it."
        )
