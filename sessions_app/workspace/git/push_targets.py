"""The settings that decide where the user's own `git push` sends their work."""

import re

from .config_text import Setting

_OF_A_REMOTE = re.compile(rb"remote\.(.*)\.(url|mirror)", re.DOTALL)
_OF_A_BRANCH = re.compile(rb"branch\..*\.remote", re.DOTALL)


def is_push_target(setting: Setting) -> bool:
    return bool(_OF_A_REMOTE.fullmatch(setting[0]) or _OF_A_BRANCH.fullmatch(setting[0]))


def redirects_pushes(old: list[Setting], new: list[Setting]) -> bool:
    """Whether a plain `git push` could go somewhere under the `new` settings, but not under the `old`.

    Remotes may be added, but no branch may follow one, as nothing tells it from one of the user's later on.
    """
    before, after = _remotes(old), _remotes(new)
    if not before:
        return False
    in_use = {b".", b"origin", before[0][0], *_followed(old)}
    taken = in_use | {name for name, _ in before}
    added = after[len(before) :]
    return after[: len(before)] != before or any(n in taken for n, _ in added) or not _followed(new) <= in_use


def _remotes(settings: list[Setting]) -> list[tuple[bytes, Setting]]:
    """The settings of remotes, each with its remote's name."""
    return [(found[1], setting) for setting in settings if (found := _OF_A_REMOTE.fullmatch(setting[0]))]


def _followed(settings: list[Setting]) -> set[bytes]:
    return {value for name, value in settings if _OF_A_BRANCH.fullmatch(name)}
