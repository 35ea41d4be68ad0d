"""Matching relative paths against patterns such as src/**/*.{js,ts}."""

import fnmatch
import re
from collections.abc import Callable

from sessions_app.workspace.types import WorkspaceError

MOST_ALTERNATIVES = 100
LONGEST_PATTERN = 2000
BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")


def glob_matcher(pattern: str) -> Callable[[str], bool]:
    """Make a test for paths. A pattern with no slash matches at any depth."""
    if len(pattern) > LONGEST_PATTERN:
        raise WorkspaceError(f"The pattern is longer than {LONGEST_PATTERN:,} characters.")
    alternatives = []
    for choice in _expand(pattern + "**" if pattern.endswith("/") else pattern):
        for each in {choice, *re.split(r"[, ]+(?=\*)", choice)}:  # as in "*.js, *.ts"
            parts = each.split("/") if "/" in each else ["**", each]
            alternatives.append([part for part in parts if part not in ("", ".")])
    return lambda path: any(_matches(parts, path.split("/")) for parts in alternatives)


def _expand(pattern: str) -> list[str]:
    patterns = [pattern]
    while braces := next(filter(None, map(BRACES.search, patterns)), None):
        patterns.remove(whole := braces.string)
        patterns += [
            whole[: braces.start()] + choice + whole[braces.end() :] for choice in braces[1].split(",")
        ]
        if len(patterns) > MOST_ALTERNATIVES:
            raise WorkspaceError(f"The pattern has over {MOST_ALTERNATIVES} alternatives. Use fewer braces.")
    return patterns


def _matches(parts: list[str], names: list[str]) -> bool:
    reached = [0]  # how many names the parts so far can have used
    for part in parts:
        if part == "**":
            reached = list(range(reached[0], len(names) + 1))
        else:  # a name such as [id].tsx also matches itself
            left = [index for index in reached if index < len(names)]
            reached = [i + 1 for i in left if names[i] == part or fnmatch.fnmatchcase(names[i], part)]
        if not reached:
            return False
    return reached[-1] == len(names)
