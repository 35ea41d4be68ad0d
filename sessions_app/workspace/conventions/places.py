"""The folders in which set-up files are looked for, and which files each one has."""

import os
from typing import NamedTuple

from sessions_app.workspace.files.folder import Folder, parents, within
from sessions_app.workspace.git.repositories import repository_of

from .bounded_files import ConventionFiles, Problems

MACHINE_FOLDER = "/etc/claude-code"


class SetupFolder(NamedTuple):
    """The set-up that one folder has. Each list holds paths for `files`."""

    files: ConventionFiles
    folder: str
    instructions: list[str]  # files, the one that counts most last
    rules: list[str]  # folders, as are the next two
    skills: list[str]
    roles: list[str]


def project_place(files: ConventionFiles, folder: str, with_local: bool = True) -> SetupFolder:
    """Look in a folder of a project. Without `with_local`, its owner's private instructions are left out."""
    names = ("agents.md", "claude.md", ".claude", ".agents", ".opencode")
    found = files.named(folder, *names, "claude.local.md", "agents.override.md", ".mcp.json")

    def here(*names: str) -> list[str]:
        return [path for path in found if os.path.basename(path).lower() in names]

    def inside(folders: list[str], *names: str) -> list[str]:
        return [path for folder in folders for path in files.named(folder, *names)]

    for path in here(".mcp.json") if not folder else []:
        files.report(
            path,
            "a repository's MCP servers are never started. "
            'An admin can add them at /admin/, under "MCP servers"',
        )
    claude = here(".claude")
    agents = (with_local and here("agents.override.md")) or here("agents.md")
    local = here("claude.local.md") if with_local else []
    return SetupFolder(
        files,
        folder,
        instructions=agents + here("claude.md") + inside(claude, "claude.md") + local,
        rules=inside(claude, "rules"),
        skills=inside(here(".claude", ".agents"), "skills"),
        roles=inside(claude, "agents") + inside(here(".opencode"), "agents", "agent"),
    )


def workspace_files(folder: Folder, problems: Problems) -> tuple[ConventionFiles, list[str]]:
    """A reader for a workspace, and the folders above it in its repository, nearest first."""
    repository = repository_of(Folder(folder.root, folder.root, folder.hidden))
    # A home folder that is kept in git is no project, and its files are its owner's.
    if not repository or not repository.prefix or within(_home(), repository.top.root):
        return ConventionFiles(folder, problems), []
    above = [os.path.normpath("../" * depth) for depth in range(1, repository.prefix.count("/") + 1)]
    return ConventionFiles(folder, problems, repository.top), above


def places_for(folder: Folder, problems: Problems, personal: bool) -> list[SetupFolder]:
    """The workspace, the folders above it, the user's own if `personal`, and the machine's, in that order."""
    files, above = workspace_files(folder, problems)
    places = [project_place(files, ""), *(project_place(files, path, personal) for path in above)]
    if personal:
        top = os.path.normpath(os.path.join(folder.root, *above[-1:]))
        places += _personal_places(top, folder.hidden, problems)
    machine = Folder(MACHINE_FOLDER, MACHINE_FOLDER)
    return [*places, _settings_place(ConventionFiles(machine, problems, label=MACHINE_FOLDER))]


def _personal_places(top: str, hidden: tuple[str, ...], problems: Problems) -> list[SetupFolder]:
    """The folders between the home folder and a project's `top`, and Claude Code's own folder."""
    home = Folder(_home(), _home(), hidden)
    files = ConventionFiles(home, problems, label="~")
    between = parents(os.path.relpath(top, home.root)) if within(top, home.root) else []
    named = os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"
    settings = os.path.realpath(os.path.expanduser(named))
    return [
        *(project_place(files, path) for path in reversed(between) if not home.hides(path)),
        _settings_place(ConventionFiles(Folder(settings, settings, hidden), problems, home, named)),
    ]


def _settings_place(files: ConventionFiles) -> SetupFolder:
    found = files.named("", "claude.md", "rules", "skills", "agents")

    def named(name: str) -> list[str]:
        return [path for path in found if path.lower() == name]

    return SetupFolder(files, "", named("claude.md"), named("rules"), named("skills"), named("agents"))


def _home() -> str:
    return os.path.realpath(os.path.expanduser("~"))
