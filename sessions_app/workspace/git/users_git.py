"""Git as the user has it, with their ignore rules and filters, for Retinue's own reading of working files."""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.sandbox import bubblewrap

from . import mounts
from .git_process import NO_PROGRAMS, TIMEOUT, execute, output_of, program
from .repositories import git_folders_at, repository_of
from .user_settings import GitAuthor, filters_switched_off, settings_for

_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
}


def run(
    folder: Folder,
    author: GitAuthor,
    *arguments: str,
    stdin: IO[bytes] | None = None,
    env: dict[str, str] | None = None,
    scratch: str = "",
    timeout: float = TIMEOUT,
) -> bytes:
    """Run git in `folder`, with no hooks and no network, and give its output.

    A filter is a program, so this is sandboxed, and with no sandbox the repository's own filters fail.
    `scratch` is the one folder that git may write in.
    """
    command = [program(), *NO_PROGRAMS, *arguments]
    repository = repository_of(folder)
    top = repository.top.path if repository else folder.root
    environment = bubblewrap.environment()
    with ExitStack() as stack:
        descriptors = []
        if bubblewrap.is_available():
            box = stack.enter_context(bubblewrap.Sandbox())
            box.show_folder(folder, writable=False)
            box.show_toolchains(folder)
            box.show_program(program(), folder)
            environment |= mounts.prepare_for_command(box, folder, writable=False, author=author).environment
            if repository and repository.prefix and not folder.copy:
                box.show_if_there(top)
                box.show_if_there(repository.common)
            if scratch:
                box.show(scratch, writable=True)
            command, descriptors = box.command(*command), box.descriptors
        else:
            configuration = mounts.configuration_or_default(*git_folders_at(top))
            settings = settings_for(author, configuration, folder, top)
            settings.overrides += filters_switched_off(configuration)
            place = stack.enter_context(tempfile.TemporaryDirectory())
            for path, content in mounts.apply_settings(environment, settings, configuration, place).items():
                Path(path).write_bytes(content)
            environment["XDG_CONFIG_HOME"] = place
        done = execute(
            command,
            timeout,
            env=environment | _VARIABLES | (env or {}),
            git_folders=filter(None, git_folders_at(folder.path if folder.copy else top)),
            cwd=folder.path,
            stdin=stdin or subprocess.DEVNULL,
            pass_fds=descriptors,
        )
    return output_of(done, arguments[0])
