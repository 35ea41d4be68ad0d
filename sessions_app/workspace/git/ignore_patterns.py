"""Matching the patterns of gitignore(5), in time that a hostile pattern cannot blow up."""

import functools
import re
from collections.abc import Iterable

CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
TOKEN = re.compile(r"\*+|\\.|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]|.", re.DOTALL)
SET_ITEM = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
NEVER = "(?!)"


class Patterns:
    """The rules of one file. Text is in Latin-1 inside, as git compares bytes."""

    def __init__(self, rules: Iterable[str]) -> None:
        self._ignores: list[bool] = []
        files, folders = [], []
        for rule in reversed(list(rules)):  # the last rule that matches decides
            self._ignores.append(not rule.startswith("!"))
            expression = _translate(_as_bytes(rule).removeprefix("!").removesuffix("/"))
            folders.append(f"({expression})")
            files.append(f"({NEVER if rule.endswith('/') else expression})")
        self._files, self._folders = (re.compile("|".join(each) or NEVER, re.S) for each in (files, folders))

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """Say whether the rules ignore a path below their file, or give None if none of them matches."""
        found = (self._folders if is_folder else self._files).fullmatch(_as_bytes(path))
        return self._ignores[found.lastindex - 1] if found and found.lastindex else None


patterns_of = functools.lru_cache(256)(Patterns)


def _as_bytes(text: str) -> str:
    return text if text.isascii() else text.encode(errors="surrogateescape").decode("latin-1")


def _translate(pattern: str) -> str:
    if "/" not in pattern:
        return f"(?>.*/)?+{_segment(pattern)}"
    names = [""]
    for token in TOKEN.findall(pattern.removeprefix("/")):  # a slash within brackets divides nothing
        names[-1:] = [names[-1], ""] if token in ("/", "\\/") else [names[-1] + token]
    if _is_any_depth(names[-1]):
        names.append("*")
    runs: list[list[str]] = [[]]  # of the names between one `**` and the next
    for name in names:
        if _is_any_depth(name):
            runs.append([])
        else:
            runs[-1].append(f"{_segment(name)}(?:/|\\Z)")
    return _with_gaps(["".join(run) for run in runs], "(?:[^/]+/)")


def _is_any_depth(name: str) -> bool:
    return len(name) > 1 and not name.strip("*")


def _segment(name: str) -> str:
    runs = [""]  # of what lies between one star and the next
    for token in TOKEN.findall(name):
        if token[0] == "*":
            runs.append("")
        elif token in ("[", "\\"):
            return NEVER
        else:
            runs[-1] += "[^/]" if token == "?" else _set(token) if token[0] == "[" else re.escape(token[-1])
    return f"(?=[^/]){_with_gaps(runs, '[^/]')}"


def _with_gaps(runs: list[str], filler: str) -> str:
    """Join fixed parts by any amount of filler. An inner part takes its first place, and is never retried."""
    if len(runs) == 1:
        return runs[0]
    inner = "".join(f"(?>{filler}*?{run})" for run in runs[1:-1])
    return f"{runs[0]}{inner}{filler}*{runs[-1]}"


def _set(token: str) -> str:
    negated = token[1] in "!^"
    members = ""
    for name, first, last in SET_ITEM.findall(token[1 + negated : -1]):
        if name and name not in CLASSES:
            return NEVER
        members += CLASSES[name] if name else re.escape(first) + f"-{re.escape(last)}" * (last > first)
    return f"(?!/)[{'^' * negated}{members}]"
