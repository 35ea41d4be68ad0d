"""Decides whether an archive's only top folder merely wraps the project, or is a part of it.

No format records that. Removing a folder of the project breaks every path in a patch, whereas keeping a
wrapper only adds a level, so a folder stays where there is doubt.
"""

import re
from collections.abc import Collection

SOURCE_FOLDERS = frozenset({"src", "source", "lib", "include", "pkg", "cmd", "test", "tests", "doc", "docs"})
_TOP_OF_PROJECT = re.compile(
    r"(readme|licen[cs]e|copying)(\..*)?|\.git(ignore|attributes|hub)|makefile|pyproject\.toml|setup\.py"
    r"|package\.json|cargo\.toml|go\.mod|pom\.xml",
    re.IGNORECASE,
)
_RELEASE_NAME = re.compile(r".+-(main|master|v?\d[\w.]*|[0-9a-f]{7,})")  # as GitHub and GitLab name it


def is_wrapper(name: str, contents: Collection[str], from_git_archive: bool) -> bool:
    """Whether the folder should be removed. `contents` are the names directly inside it."""
    if ".git" in contents:
        return True
    if name.lower() in SOURCE_FOLDERS:
        return False
    if not from_git_archive:  # people pack a project by naming its folder
        return True
    # `git archive` packs what is inside a project, and adds a folder only if it is given a prefix.
    return bool(_RELEASE_NAME.fullmatch(name)) or any(
        inner == "src" or _TOP_OF_PROJECT.fullmatch(inner) for inner in contents
    )
