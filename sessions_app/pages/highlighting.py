"""Code and diffs, made readable."""

import re
from functools import cache
from typing import Any, NamedTuple

# Pygments' lexers are regular expressions, and on some input they take time that grows faster than its size.
LONGEST_CODE = 12_000
LONGEST_LINE = 400
WELL_TRIED = {
    *("bash", "c", "console", "cpp", "csharp", "css", "dart", "diff", "django", "docker", "elixir", "go"),
    *("haskell", "hcl", "html", "ini", "java", "js", "json", "jsx", "kotlin", "lua", "make", "nginx", "php"),
    *("powershell", "protobuf", "pycon", "python", "r", "ruby", "rust", "scala", "scss", "sql", "swift"),
    *("terraform", "toml", "ts", "tsx", "xml", "yaml", "zig"),
}
LONGEST_DIFF = 1500  # lines
LONGEST_DIFF_LINE = 2000
_HUNK = re.compile(r"@@ -(\d{1,12})(?:,\d+)? \+(\d{1,12})")
_KINDS = {"+": "added", "-": "deleted", " ": "same"}


def highlight(code: str, language: str) -> str:
    """HTML, or nothing where the code is to stay plain."""
    language = language.lower()
    if len(code) > LONGEST_CODE or language not in _languages():
        return ""
    if max(map(len, code.split("\n"))) > LONGEST_LINE:
        return ""
    import pygments

    return pygments.highlight(code, _lexer(language), _formatter())


@cache
def _languages() -> frozenset[str]:
    from pygments.lexers import get_all_lexers

    known = (aliases for _, aliases, *_ in get_all_lexers(plugins=False))
    return frozenset(alias for aliases in known if WELL_TRIED.intersection(aliases) for alias in aliases)


@cache
def _lexer(language: str) -> Any:
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language, stripnl=False)


@cache
def _formatter() -> Any:
    from pygments.formatters import HtmlFormatter

    return HtmlFormatter(nowrap=True)


class DiffLine(NamedTuple):
    kind: str
    old: int | str
    new: int | str
    text: str


def diff_lines(diff: str) -> tuple[list[DiffLine], bool]:
    """The numbered lines of one file's unified diff, and whether any of it is left out."""
    texts = diff.removesuffix("\n").split("\n", LONGEST_DIFF)
    is_cut = len(texts) > LONGEST_DIFF
    lines: list[DiffLine] = []
    old = new = 0
    for text in texts[:LONGEST_DIFF]:
        is_cut |= len(text) > LONGEST_DIFF_LINE
        text = text[:LONGEST_DIFF_LINE].removesuffix("\r")
        kind = _KINDS.get(text[:1])
        if hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
            lines.append(DiffLine("hunk", "", "", text))
        elif lines and kind:
            in_old, in_new = kind != "added", kind != "deleted"
            lines.append(DiffLine(kind, old if in_old else "", new if in_new else "", text[1:]))
            old, new = old + in_old, new + in_new
        elif lines or not text.startswith(("--- ", "+++ ", "diff ", "index ")):
            lines.append(DiffLine("hunk", "", "", text))
    return lines, is_cut
