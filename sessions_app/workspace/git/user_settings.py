"""The part of the user's git settings that shapes a commit, as git in a sandbox is given it."""

import os
import re
import shlex
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from sessions_app.workspace.files.folder import Folder, within

from .config_text import LFS_COMMAND, Setting, without_credentials
from .configuration import Configuration, expanded, named_file
from .repositories import is_managed
from .safe_contents import read_file

SHAPES_COMMITS = re.compile(
    rb"""(user|author|committer)\.(name|email)
    |core\.(autocrlf|eol|safecrlf|checkroundtripencoding|whitespace|filemode|symlinks|ignorecase
        |precomposeunicode|quotepath|commentchar|commentstring|abbrev|hookspath)
    |filter\..*\.(clean|smudge|process|required) | merge\.(.*\.(name|driver|recursive)|(?!tool|guitool)\w+)
    |(i18n|rebase|pull|rerere|apply|am|trailer)\..* | commit\.cleanup | init\.defaultbranch
    |diff\.(algorithm|renames|renamelimit|indentheuristic) | branch\.autosetup(merge|rebase)
    |lfs\.(fetchinclude|fetchexclude|skipdownloaderrors|extension\..*) | hooks?\..*""",
    re.VERBOSE,
)
# Settings that name a file, each with the name that git looks for in the user's folder if it is not set.
FILE_SETTINGS = {b"core.excludesfile": "ignore", b"core.attributesfile": "attributes", b"commit.template": ""}
_FILTER_COMMAND = re.compile(rb"(filter\..*)\.(clean|smudge|process)")
_IDENTITY = re.compile(rb"(user|author|committer)\.(name|email)")
_IDENTITY_VARIABLES = (
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "EMAIL",
)


class GitAuthor(NamedTuple):
    """The user for whom git runs."""

    name: str
    email: str
    is_operator: bool  # an admin, or the owner of a LOCAL runner: this machine's git settings are theirs


@dataclass
class UserSettings:
    defaults: list[Setting] = field(default_factory=list)  # which a repository's own settings override
    overrides: list[Setting] = field(default_factory=list)
    files: dict[bytes, bytes] = field(default_factory=dict)  # contents, by the setting that names the file
    variables: dict[str, str] = field(default_factory=dict)
    programs: list[str] = field(default_factory=list)  # that filters and merge drivers start
    signs_commits: bool = False  # the user's own git does


def settings_for(author: GitAuthor, configuration: Configuration, folder: Folder, top: str) -> UserSettings:
    """Choose what git is given in `folder`, whose repository's working folder is `top`."""
    name = re.sub(r"[<>\n\0]", "", author.name).strip() or "Retinue"
    email = re.sub(r"[<>\n\0]", "", author.email) or "retinue@localhost"
    chosen = UserSettings([(b"safe.directory", b"*"), (b"user.name", name.encode())])
    if author.is_operator and "EMAIL" in os.environ:
        email = os.environ["EMAIL"]
    chosen.defaults.append((b"user.email", os.fsencode(email)))
    for entry in configuration.entries:
        setting = (entry.name, entry.value)
        if not SHAPES_COMMITS.fullmatch(entry.name) or without_credentials([setting]) != [setting]:
            continue
        if not entry.is_local:
            if author.is_operator or entry.name.startswith(b"filter.lfs."):
                chosen.defaults.append(setting)
        elif author.is_operator and _is_out_of_sight(entry.file, folder):
            chosen.overrides += [setting] * (configuration.last(entry.name) is entry)
    chosen.defaults += _required_filters(configuration)
    signing = configuration.last(b"commit.gpgsign")
    if signing and signing.value.lower() in (b"true", b"yes", b"on", b"1"):
        chosen.signs_commits = author.is_operator or signing.is_local
    if any(entry.is_local and entry.name.endswith(b".gpgsign") for entry in configuration.entries):
        chosen.overrides += [(b"commit.gpgsign", b"false"), (b"tag.gpgsign", b"false")]
    if author.is_operator:
        chosen.variables = {name: os.environ[name] for name in _IDENTITY_VARIABLES if name in os.environ}
        chosen.programs = _programs(configuration)
        for setting_name, usual in FILE_SETTINGS.items():
            named = configuration.last(setting_name)
            is_shown = named and within(os.path.normpath(expanded(named.value, top)), folder.root)
            if named and is_shown and not named.is_local:
                chosen.defaults.append((setting_name, named.value))
            elif not is_shown and (content := read_file(named_file(configuration, setting_name, usual, top))):
                chosen.files[setting_name] = content
    elif not is_managed(folder) and any(
        _IDENTITY.fullmatch(e.name) for e in configuration.entries if e.is_local
    ):
        # The folder is the operator's, and so is the name in its repository.
        chosen.variables = dict(zip(_IDENTITY_VARIABLES, (name, email, name, email, email), strict=True))
    return chosen


def _is_out_of_sight(file: str, folder: Folder) -> bool:
    """Whether the sandbox lacks this file of the repository's settings, as it may an included one."""
    file = os.path.normpath(file)
    return not within(file, folder.root) and not re.search(r"\.git/(.*/)?config(\.worktree)?$", file)


def _required_filters(configuration: Configuration) -> list[Setting]:
    """Make each filter required. If one could not start in the sandbox, git would commit the raw bytes."""
    commands: dict[bytes, set[bytes]] = {}
    for entry in configuration.entries:
        if (found := _FILTER_COMMAND.fullmatch(entry.name)) and entry.value:
            commands.setdefault(found[1], set()).add(found[2])
    settings = []
    for name, ways in commands.items():
        settings.append((name + b".required", b"true"))
        if b"process" not in ways:  # a required filter must work in both directions
            settings += [(b"%s.%s" % (name, way), b"cat") for way in {b"clean", b"smudge"} - ways]
    return settings


def filters_switched_off(configuration: Configuration) -> list[Setting]:
    """Settings with which each filter that the repository defines fails, but for Git LFS's usual one."""
    return [
        (entry.name, b"false")
        for entry in configuration.entries
        if entry.is_local and _FILTER_COMMAND.fullmatch(entry.name) and not LFS_COMMAND.fullmatch(entry.value)
    ]


def _programs(configuration: Configuration) -> list[str]:
    found = []
    for entry in configuration.entries:
        if _FILTER_COMMAND.fullmatch(entry.name) or re.fullmatch(rb"merge\..*\.driver", entry.name):
            with suppress(ValueError):
                words = map(os.path.expanduser, shlex.split(os.fsdecode(entry.value)))
                found += [word for word in words if os.path.isabs(word) and shutil.which(word)]
    return list(dict.fromkeys(found))
