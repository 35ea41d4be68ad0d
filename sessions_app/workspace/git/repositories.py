"""The repository that a workspace belongs to, and the ignore rules that reach a folder from above it."""

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from sessions_app.workspace.files.folder import Folder, parents, within
from sessions_app.workspace.sandbox.programs import MissingProgram
from sessions_app.workspace.types import WorkspaceError

from .configuration import configuration_of, named_file
from .ignores import read_rules

LARGEST_RULES = 1 << 20


@dataclass(frozen=True)
class Repository:
    top: Folder
    common: str  # where the history is
    prefix: str  # from the top to the workspace: empty, or with a final slash
    has_users_rules: bool

    @property
    def rules(self) -> list[str]:
        """The ignore rules from outside the workspace, as if written at its root."""
        return self._rules or []

    @property
    def ignores_workspace(self) -> bool:
        return bool(self.prefix) and self._rules is None

    @cached_property
    def _rules(self) -> list[str] | None:
        users = _global_rules(self.top.root) if self.has_users_rules else []
        excluded = read_rules(Folder(self.common, self.common), "info/exclude")
        return rules_below(self.top, self.prefix, users + excluded)


def repository_of(folder: Folder) -> Repository | None:
    """Find the workspace's repository. A workspace that its repository ignores whole has none."""
    for top in (folder.root, *reversed(parents(folder.root)[1:])):
        if top in folder.hidden:
            break
        if not os.path.lexists(f"{top}/.git"):
            continue
        if not (common := common_folder(top)):
            break
        place, prefix = Folder(top, top, folder.hidden), f"{folder.root}/"[len(top) + 1 :]
        found = Repository(place, common, prefix, not is_managed(folder))
        return None if found.ignores_workspace else found
    return None


def is_managed(folder: Folder) -> bool:
    """Whether Retinue made this workspace, so that it is nobody's own checkout."""
    return any(within(folder.root, hidden) for hidden in folder.hidden)


def git_folders_at(top: str) -> tuple[str | None, str | None]:
    """The git folder of the working folder `top`, and the one with its history, as git would find them.

    A command may have written the way there, so mount only what `common_folder` gives.
    """
    if os.path.isdir(own := f"{top}/.git"):
        return (os.path.realpath(own),) * 2
    if not (pointer := _read_text(Folder(top, top), ".git")).startswith("gitdir: "):
        return None, None
    own = os.path.realpath(os.path.join(top, pointer[8:].strip()))
    above = os.path.dirname(own)
    return own, os.path.dirname(above) if os.path.basename(above) == "worktrees" else own


def common_folder(root: str) -> str | None:
    """Where the history is, if `root` is the top of a repository, a linked worktree or a submodule."""
    own = f"{root}/.git"
    if os.path.islink(own):
        return None
    if os.path.isdir(own):
        return own if os.path.exists(f"{own}/HEAD") else None
    # A command can write any pointer, so believe only one whose target points back from outside.
    private, common = git_folders_at(root)
    if not private or within(private, root):
        return None

    def points_to(back: str, path: str) -> bool:
        return os.path.normpath(os.path.join(private, back.strip())) == path

    target = Folder(private, private)
    if common != private and points_to(_read_text(target, "gitdir"), own):
        return common
    tree = re.search(r"^\tworktree = (.*)", _read_text(target, "config"), re.MULTILINE)
    return private if tree and points_to(tree[1], root) else None


def rules_below(folder: Folder, prefix: str, rules: list[str]) -> list[str] | None:
    """Rewrite `rules` and the .gitignore files above `prefix` to apply from there. None if they ignore it."""
    above = ""
    for name in prefix.split("/")[:-1]:
        carried, ignored = [], False
        for rule in rules + read_rules(folder, f"{above}.gitignore"):
            sign = "!" * rule.startswith("!")
            rests = _rests(rule.removeprefix(sign), name)
            carried += [sign + rest for rest in rests if rest]
            if "" in rests:
                ignored = not sign
        if ignored:
            return None
        rules, above = list(dict.fromkeys(carried[::-1]))[::-1], f"{above}{name}/"
    return rules


def is_anchored(pattern: str) -> bool:
    return "/" in pattern.rstrip("/")


def _rests(pattern: str, name: str) -> list[str]:
    """What is left of a pattern inside the folder `name`. An empty one means that it matches the folder."""
    first, _, rest = re.sub(r"(\*\*/)+", "**/", pattern.removeprefix("/")).partition("/")
    if first == "**":
        return [pattern, *(_rests(f"/{rest}", name) if rest else [""])]
    matches = fnmatchcase(name, re.sub(r"\\(.)", r"[\1]", first.replace("[^", "[!")).replace("[!]", "!"))
    return [pattern] * (not is_anchored(pattern)) + [rest and f"/{rest}"] * matches


def _global_rules(top: str) -> list[str]:
    """The rules that the user has for every repository."""
    try:
        configuration = configuration_of(*git_folders_at(top))
    except (WorkspaceError, MissingProgram):
        return []
    return read_rules(Folder("/", "/"), named_file(configuration, b"core.excludesfile", "ignore", top)[1:])


def _read_text(folder: Folder, path: str) -> str:
    return os.fsdecode(folder.read(path, LARGEST_RULES).replace(b"\0", b""))
