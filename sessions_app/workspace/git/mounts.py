"""What a sandbox must show for git to work in it as it does for the user."""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sessions_app.workspace.files.folder import Folder, within
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.types import WorkspaceError

from . import copy_mounts
from .config_text import Setting, format_settings
from .configuration import Configuration, configuration_of, expanded, signature
from .logins import settings_files_near, without_logins
from .repositories import Repository, git_folders_at, repository_of
from .safe_contents import read_file
from .subfolders import SubfolderView
from .user_settings import GitAuthor, UserSettings, settings_for
from .write_rules import protected_paths

NOBODY = GitAuthor("", "", is_operator=False)
FILES_FOLDER = "/etc"
PRE_COMMIT_HOME = "/dev/shm/pre-commit"
UNSIGNED = "\n[The user's own git signs commits. Those made here are not signed, as the sandbox has no keys.]"


@dataclass
class SandboxedGit:
    """What a command's sandbox needs beyond its mounts."""

    environment: dict[str, str] = field(default_factory=dict)
    carried_files: list[str] = field(default_factory=list)  # of the user's, which `finish` may rewrite
    after_command: list[Callable[[], str]] = field(default_factory=list)

    def finish(self) -> str:
        """Call when the command has ended. Returns notes on how git differed from the user's, or ""."""
        return "".join(step() for step in self.after_command)


def prepare_for_command(
    box: bubblewrap.Sandbox,
    folder: Folder,
    *,
    writable: bool,
    author: GitAuthor = NOBODY,
    state: Path | None = None,
    has_witness: bool = False,
) -> SandboxedGit:
    """Add git's needs to a sandbox that shows `folder` already. It may wait for git, so use a thread.

    `state` is the workspace's place in the data folder. `has_witness` says that the command's calls are put
    to a GitGuard, which lets it change harmless settings.
    """
    git = SandboxedGit()
    repository = repository_of(folder)
    top = repository.top.path if repository else folder.root
    own, common = git_folders_at(top)
    configuration = configuration_or_default(own, common)
    settings = settings_for(author, configuration, folder, top)
    if folder.copy:
        if repository and (author.is_operator or not repository.prefix):
            copy_mounts.show_repository(box, folder, writable=writable)
    elif repository and repository.prefix:
        if author.is_operator and state and own:
            view = SubfolderView(repository, own, state)
            view.show(box, writable=writable)
            git.after_command.append(view.finish)
            git.carried_files = [f"{own}/HEAD", f"{own}/index"] * writable
            git.environment["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"  # the workspace is a mount of its own
    else:
        _show_repository(box, folder, repository, writable=writable, has_witness=has_witness)
    if repository and not folder.copy and not within(repository.common, folder.root):
        settings.overrides += [(b"gc.auto", b"0"), (b"maintenance.auto", b"false")]  # they remove objects
    if writable and not folder.copy:
        with suppress(WorkspaceError):
            for path in protected_paths(top):
                if within(path, folder.root) and not folder.hides(os.path.relpath(path, folder.root)):
                    box.show_if_there(path)
    if not folder.copy:  # a copy's settings are written without them
        _hide_logins(box, folder, repository)
    if author.is_operator:
        for program in settings.programs:
            _show_program(box, folder, program)
        _show_hooks(box, git, folder, configuration, top, common)
    for path, content in apply_settings(git.environment, settings, configuration, FILES_FOLDER).items():
        box.add_file(path, content)
    if settings.signs_commits and own:
        log = f"{folder.path}/.git/logs/HEAD" if folder.copy else f"{own}/logs/HEAD"
        before = signature(log)
        git.after_command.append(lambda: UNSIGNED * (signature(log) != before))
    return git


def configuration_or_default(own: str | None, common: str | None) -> Configuration:
    """The user's settings in a repository, or outside any if it is too damaged to be read."""
    try:
        return configuration_of(own, common)
    except WorkspaceError:
        return configuration_of(None, None)


def apply_settings(
    environment: dict[str, str], settings: UserSettings, configuration: Configuration, place: str
) -> dict[str, bytes]:
    """Add the variables that give git these settings. Returns the files that they need, under `place`."""
    files = {}
    defaults, overrides = list(settings.defaults), list(settings.overrides)
    for name, content in settings.files.items():
        files[path := f"{place}/git-{name.decode()}"] = content
        named = configuration.last(name)
        (overrides if named and named.is_local else defaults).append((name, os.fsencode(path)))
    files[f"{place}/gitconfig"] = format_settings(defaults)
    environment |= settings.variables | {"GIT_CONFIG_SYSTEM": f"{place}/gitconfig"} | as_variables(overrides)
    return files


def as_variables(settings: list[Setting]) -> dict[str, str]:
    """The variables that give git these settings, above those of any file."""
    variables = {"GIT_CONFIG_COUNT": str(len(settings))} if settings else {}
    for number, (name, value) in enumerate(settings):
        variables[f"GIT_CONFIG_KEY_{number}"] = os.fsdecode(name)
        variables[f"GIT_CONFIG_VALUE_{number}"] = os.fsdecode(value)
    return variables


def _show_repository(
    box: bubblewrap.Sandbox,
    folder: Folder,
    repository: Repository | None,
    *,
    writable: bool,
    has_witness: bool,
) -> None:
    """Show the history of a workspace that is the top of its working folder."""
    dot_git = f"{folder.root}/.git"
    common = repository.common if repository else dot_git
    own = (git_folders_at(folder.root)[0] if repository else None) or common
    if common != dot_git:
        box.show_if_there(common, writable=writable)
    if writable:  # a mount point cannot be renamed or removed
        box.show_if_there(dot_git, writable=os.path.isdir(dot_git))
        box.show_if_there(f"{common}/hooks")
    if writable and not has_witness:
        box.show_if_there(f"{common}/config")
        box.show_if_there(f"{own}/config.worktree")


def _hide_logins(box: bubblewrap.Sandbox, folder: Folder, repository: Repository | None) -> None:
    """Cover each settings file that holds a login. A later mount of such a file would uncover it."""
    common = repository.common if repository and not repository.prefix else f"{folder.root}/.git"
    for path in dict.fromkeys([f"{common}/config", *settings_files_near(folder.root, common)]):
        content = b"" if folder.hides(os.path.relpath(path, folder.root)) else read_file(path)
        if (public := without_logins(content)) != content:
            box.add_file(path, public, writable=False)


def _show_program(box: bubblewrap.Sandbox, folder: Folder, program: str) -> None:
    """Show an installed program. A path in the workspace is left alone: a command can link it to anywhere."""
    places = (os.path.normpath(program), os.path.realpath(program))
    if not any(within(place, outer) for place in places for outer in (folder.root, *folder.hidden)):
        box.show_program(program, folder)


def _show_hooks(
    box: bubblewrap.Sandbox,
    git: SandboxedGit,
    folder: Folder,
    configuration: Configuration,
    top: str,
    common: str | None,
) -> None:
    """Show hooks that are kept outside the workspace, and what the pre-commit program has installed."""
    named = configuration.last(b"core.hookspath")
    hooks = os.path.normpath(expanded(named.value, top) if named else f"{common}/hooks")
    if not (named or common) or not os.path.isdir(hooks):
        return
    scripts = [read_file(os.path.realpath(f"{hooks}/{name}")) for name in ("pre-commit", "commit-msg")]
    if not named or not within(hooks, folder.root):  # the project's own files must not choose what is shown
        linked = [os.path.realpath(entry.path) for entry in os.scandir(hooks) if entry.is_symlink()]
        outer = os.path.dirname(hooks) if os.path.basename(hooks) == "_" else hooks  # Husky's
        for path in [outer] * bool(named) + list(filter(shutil.which, linked)):
            real = os.path.realpath(path)
            is_too_wide = within(folder.root, real) or within(os.path.expanduser("~"), real)
            if not (is_too_wide or any(within(real, place) for place in (folder.root, *folder.hidden))):
                box.show_if_there(real, path)
        for found in re.finditer(rb"^INSTALL_PYTHON=(.+)$", b"\n".join(scripts), re.MULTILINE):
            with suppress(ValueError):
                _show_program(box, folder, "".join(shlex.split(os.fsdecode(found[1]))))
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    cache = os.path.realpath(os.environ.get("PRE_COMMIT_HOME") or f"{caches}/pre-commit")
    if any(scripts) and os.path.isfile(f"{cache}/db.db") and not within(cache, folder.root):
        # Its database names each installed hook by an absolute path, and it writes beside the database.
        for entry in os.scandir(cache):
            if entry.name.startswith("repo"):
                box.show_if_there(entry.path)
        box.add_file(f"{PRE_COMMIT_HOME}/db.db", read_file(f"{cache}/db.db"))
        git.environment["PRE_COMMIT_HOME"] = PRE_COMMIT_HOME
