"""Runs git on the workspace or a copy with the user's settings, but with a repository folder of Retinue's."""

import functools
import os
import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.git import copy_mounts, git_process, mounts
from sessions_app.workspace.git.repositories import Repository, git_folders_at, is_managed
from sessions_app.workspace.git.user_settings import GitAuthor, settings_for
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.sandbox.programs import fetch_program

OLDEST_GIT = (2, 38)  # the first with `merge-tree --write-tree`
TIMEOUT = 600
SETTINGS = {
    "core.hooksPath": "/dev/null",
    "core.fsmonitor": "false",
    "core.safecrlf": "false",
    "commit.gpgSign": "false",
    "merge.renormalize": "false",
    "safe.directory": "*",
}
ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "",  # a partial clone would fetch what it lacks, by a command of its choosing
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_OPTIONAL_LOCKS": "0",
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "Retinue"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "retinue@localhost"),
}
PREAMBLE = 'git() { "$RETINUE_GIT" "$@"; }; set -e; cd "$GIT_WORK_TREE"\n'
SWITCHED_OFF = {"clean": "", "smudge": "", "process": "", "required": "false", "driver": "false"}


@functools.cache
def _program() -> str:
    said = git_process.execute([git_process.program(), "version"]).stdout.decode()
    is_recent = tuple(map(int, re.findall(r"\d+", said)[:2])) >= OLDEST_GIT
    return git_process.program() if is_recent else fetch_program("git", package="git")


def nul_separated(paths: list[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def split_nul(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


@dataclass(frozen=True)
class GitView:
    """`folder` is the working tree, and is only read. `git_folder` is all that may be written.

    Filters and merge drivers are programs that a repository names, so they run only in a sandbox.
    """

    folder: Folder
    repository: Repository
    home: Path  # the workspace's state
    git_folder: Path
    also_shown: tuple[Path, ...] = ()

    @property
    def top(self) -> str:
        """The top of the working tree, as git sees it."""
        here = self.folder.root if bubblewrap.is_available() else self.folder.path
        return f"{here}/".removesuffix(self.repository.prefix).rstrip("/")

    @property
    def runs_filters(self) -> bool:
        return bubblewrap.is_available()

    def run(self, script: str, *arguments: str, stdin: bytes | IO[bytes] = b"") -> bytes:
        """Run a shell script at the top of the working tree. Values belong in `arguments`, never in it."""
        settings = SETTINGS if self.runs_filters else SETTINGS | self._programs_switched_off()
        return self._execute(script, arguments, stdin, settings)

    def _programs_switched_off(self) -> dict[str, str]:
        listing = self._execute("git config --name-only --list -z", (), b"", SETTINGS)
        named = (re.fullmatch(r"(?:filter|merge)\..*\.(\w+)", name, re.DOTALL) for name in split_nul(listing))
        return {found[0]: SWITCHED_OFF[found[1]] for found in named if found and found[1] in SWITCHED_OFF}

    def _execute(
        self, script: str, arguments: tuple[str, ...], stdin: bytes | IO[bytes], settings: dict[str, str]
    ) -> bytes:
        command = ["/bin/sh", "-c", PREAMBLE + script, "sh", *arguments]
        options: dict[str, Any] = {"input": stdin} if isinstance(stdin, bytes) else {"stdin": stdin}
        variables = bubblewrap.environment()
        with ExitStack() as stack:
            if bubblewrap.is_available():
                box = stack.enter_context(bubblewrap.Sandbox())
                variables |= self._mount(box)
                command, options["pass_fds"] = box.command(*command), box.descriptors
            else:
                self._apply_users_settings(variables)
            first = int(variables.get("GIT_CONFIG_COUNT", 0))
            for number, (name, value) in enumerate(settings.items(), first):
                variables |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
            variables |= {"GIT_CONFIG_COUNT": str(first + len(settings)), "RETINUE_GIT": _program()}
            variables |= ENVIRONMENT | {"GIT_DIR": str(self.git_folder), "GIT_WORK_TREE": self.top}
            done = git_process.execute(command, TIMEOUT, env=variables, cwd="/", **options)
        return git_process.output_of(done, "on a private copy")

    @property
    def _author(self) -> GitAuthor:
        """Whose settings apply. The operator's are not for a workspace that Retinue made."""
        return GitAuthor("", "", is_operator=not is_managed(self.folder))

    def _apply_users_settings(self, variables: dict[str, str]) -> None:
        top = self.repository.top.path
        configuration = mounts.configuration_or_default(*git_folders_at(top))
        settings = settings_for(self._author, configuration, self.folder, top)
        (place := self.git_folder / "users-settings").mkdir(exist_ok=True)
        for path, content in mounts.apply_settings(variables, settings, configuration, str(place)).items():
            Path(path).write_bytes(content)
        variables["XDG_CONFIG_HOME"] = str(place)

    def _mount(self, box: bubblewrap.Sandbox) -> dict[str, str]:
        """Gives the variables that git needs there."""
        folder, common = self.folder, self.repository.common
        box.show_folder(folder, writable=False)
        box.show_toolchains(folder)
        box.show_program(_program(), folder)
        git = mounts.prepare_for_command(box, folder, writable=False, author=self._author)
        if not folder.copy:
            copy_mounts.show_borrowed(box, self.home, self.repository)
        if self.repository.prefix and not folder.copy:
            box.show_if_there(common)  # for its submodules
        elif self.repository.prefix and not self._author.is_operator:
            copy_mounts.show_repository(box, folder, writable=False)
        for path in self.also_shown:
            box.show(str(path))
        box.show(str(self.git_folder), writable=True)
        return git.environment
