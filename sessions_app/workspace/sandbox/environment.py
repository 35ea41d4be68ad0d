"""The variables, programs and settings of the machine that a command is given."""

import os
import re
import time
from fnmatch import fnmatchcase
from functools import lru_cache

from sessions_app.workspace.files.folder import Folder, within
from sessions_app.workspace.types import WorkspaceError

from . import bubblewrap
from .package_settings import NPMRC, PackageSettings, package_settings
from .toolchains import home_folder, narrow_places

OWN_VARIABLES = (
    "RETINUE_",
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "DJANGO_SETTINGS_MODULE",
)
NO_TERMINAL = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",  # or its output would come only at the end
}
IN_SANDBOX = {
    "UV_LINK_MODE": "copy",  # the cache is another mount, so links from it would fail with a warning
    "TAR_OPTIONS": "--no-same-owner",  # run as root, tar would fail at giving files to users who do not exist
}
PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
SETTINGS_FRESH_SECONDS = 30


def full_variables() -> dict[str, str]:
    """For a command at FULL: all but Retinue's own."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(OWN_VARIABLES)}
    return inherited | NO_TERMINAL


def limited_variables(*, machine_network: bool) -> dict[str, str]:
    """For any other command. With the machine's network it gets its proxy, unless that has a password."""
    variables = bubblewrap.environment() | NO_TERMINAL
    if machine_network:
        variables |= {name: os.environ[name] for name in PROXIES if "@" not in os.environ.get(name, "@")}
    variables |= _settings().variables
    if patterns := os.environ.get("RETINUE_SANDBOX_VARIABLES", "").replace(",", " ").split():
        for name, value in os.environ.items():
            # A wildcard must not take Retinue's own keys along by accident.
            matches = not name.startswith(OWN_VARIABLES) and any(fnmatchcase(name, p) for p in patterns)
            if matches or name in patterns:
                variables[name] = value
    return variables


def show_machine(box: bubblewrap.Sandbox, folder: Folder, *, writable: bool) -> dict[str, str]:
    """Mount the machine's programs and settings, and the operator's folders. Returns variables to add."""
    settings, home = _settings(), home_folder()
    box.show_toolchains(folder)
    box.show_installed(narrow_places(settings.folders, home), folder)
    for at, content in settings.files.items():
        if not within(at, folder.root):
            box.add_file(at, content)
    for at, content in settings.certificates.items():
        if not within(at, folder.root):
            box.add_file(at, content, writable=False)
    for path, may_write in operator_folders():
        if any(within(os.path.realpath(path), hidden) for hidden in folder.hidden):
            raise WorkspaceError(f"RETINUE_SANDBOX_FOLDERS names {path}, which is in Retinue's data folder.")
        if not within(path, folder.root):
            box.show_if_there(os.path.realpath(path), path, writable=may_write and writable)
    return IN_SANDBOX | ({"NPM_CONFIG_GLOBALCONFIG": NPMRC} if NPMRC in settings.files else {})


def operator_folders() -> list[tuple[str, bool]]:
    """The paths in RETINUE_SANDBOX_FOLDERS, each with whether it may be written."""
    folders = []
    for entry in filter(None, map(str.strip, os.environ.get("RETINUE_SANDBOX_FOLDERS", "").split(","))):
        path = os.path.expanduser(re.sub(r":r[ow]$", "", entry))
        if not os.path.isabs(path):
            raise WorkspaceError(f"RETINUE_SANDBOX_FOLDERS names {entry}, which is not an absolute path.")
        folders.append((os.path.normpath(path), entry.endswith(":rw")))
    return folders


def _settings() -> PackageSettings:
    return _settings_at(tuple(os.environb.values()), time.monotonic() // SETTINGS_FRESH_SECONDS)


@lru_cache(maxsize=1)
def _settings_at(*cache_key: object) -> PackageSettings:
    return package_settings()
