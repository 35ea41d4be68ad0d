"""Edits to a file's text that keep its encoding, byte-order mark, line ends and every untouched byte."""

import re
from bisect import bisect_left
from collections import Counter

from sessions_app.workspace.types import WorkspaceError

from . import diffs
from .encodings import UNDECODED, UTF8, encoding_of, named_encoding

NOT_ASCII = re.compile("[^\0-\x7f\ud800-\udfff]")
LINE_END = re.compile(r"(\r\n|\r|\n)")


def printable(text: str) -> str:
    """Replace each character that JSON or a database cannot hold by one that they can."""
    return (text if text.isascii() else UNDECODED.sub("\ufffd", text)).replace("\0", "\u2400")


def as_read(text: str) -> str:
    """Give text as the model is shown it: printable, with plain line ends."""
    return printable(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)


def rewrite(content: bytes, new: str, encoding_name: str = "") -> bytes:
    """Replace all of a file's text. It keeps its encoding, unless another is named."""
    saved_as = encoding_of(content, encoding_name) or UTF8
    encoding = named_encoding(encoding_name) if encoding_name else saved_as
    if saved_as.mark and encoding.codec == saved_as.codec:
        encoding = saved_as
    old = saved_as.decode(content)
    if encoding.mark:
        new = new.removeprefix("\ufeff")
    usual = _usual_line_end(old)
    if usual or printable(old) != old:
        new = _restyle(old, new, usual or "\n")
    if not encoding_name:
        _refuse_mixed_encodings(old, new)
    return encoding.encode(new)


def edit(content: bytes, old: str, new: str, replace_all: bool, encoding_name: str = "") -> tuple[bytes, int]:
    """Replace some of a file's text. Returns the new content, and how many places were changed."""
    encoding = encoding_of(content, encoding_name)
    if encoding is None:
        raise WorkspaceError("That is a binary file. Change it with shell.")
    if encoding.mark:
        old, new = old.removeprefix("\ufeff"), new.removeprefix("\ufeff")
    text, old = encoding.decode(content), as_read(old)
    if encoding_name and encoding.encode(text) != content:
        raise WorkspaceError(f"Saving it as {encoding.codec} would change bytes elsewhere in it. Use shell.")
    places = _find(as_read(text), old, replace_all)
    pairs = [found.start() - count for count, found in enumerate(re.finditer("\r\n", text))]
    usual = _usual_line_end(text) or "\n"
    pieces, position = [], 0
    for place in places:
        start, end = (index + bisect_left(pairs, index) for index in (place, place + len(old)))
        nearest = LINE_END.search(text, start, end + 1000)
        line_end = nearest[0] if nearest and nearest[0] != "\r" else usual
        pieces += [text[position:start], _restyle(text[start:end], new, line_end)]
        position = end
    edited = "".join(pieces) + text[position:]
    if not encoding_name:
        _refuse_mixed_encodings(text, edited)
    return encoding.encode(edited), len(places)


def _refuse_mixed_encodings(old: str, new: str) -> None:
    """Allow only ASCII to be added to a file whose encoding is unknown, as that is the same in most."""
    if not old.isascii() and UNDECODED.search(old):
        added = Counter(NOT_ASCII.findall(new)) - Counter(NOT_ASCII.findall(old))
        if added:
            raise WorkspaceError(
                f"The file is not UTF-8, so {next(iter(added))!r} cannot be written in it. "
                "Give its `encoding`, to read_file and here."
            )


def merge(sides: list[bytes]) -> bytes | None:
    """Of a base and two versions of it. None if they conflict, or are not text."""
    if not any(b"\0" in side for side in sides):
        return diffs.merge(*sides)
    encoding = encoding_of(sides[0])
    if not encoding or not encoding.mark or any(encoding_of(side) != encoding for side in sides):
        return None
    try:  # in UTF-16 and UTF-32, a line does not end at a byte
        merged = diffs.merge(*(encoding.decode(side).encode() for side in sides))
    except (WorkspaceError, UnicodeError):
        return None
    return None if merged is None else encoding.encode(merged.decode())


def _find(text: str, old: str, replace_all: bool) -> list[int]:
    if not old and text:
        raise WorkspaceError("old_string is empty. Give the text to replace, or use write_file.")
    first = text.find(old)
    if first < 0:
        if " ".join(old.split()) in " ".join(text.split()):
            raise WorkspaceError("old_string differs from the file in its whitespace. Copy it exactly.")
        raise WorkspaceError("old_string is not in the file, which may have changed. Read it again.")
    if replace_all:
        return [found.start() for found in re.finditer(re.escape(old), text)]
    if text.find(old, first + 1) >= 0:
        raise WorkspaceError("old_string occurs more than once. Add the text around it, or set replace_all.")
    return [first]


def _usual_line_end(text: str) -> str:
    pairs = text.count("\r\n")
    counts = {"": 0, "\n": text.count("\n") - pairs, "\r\n": pairs, "\r": text.count("\r") - pairs}
    return max(counts, key=counts.__getitem__)


def _restyle(old: str, new: str, usual: str) -> str:
    """Give `new` the bytes of the lines that it shares with `old`, and the ends of those it replaces."""
    new = new.replace("\r\n", "\n")
    if "\r" not in old and printable(old) == old:
        return new.replace("\n", "\n" if "\n" in old else usual)
    parts = LINE_END.split(old)
    old_lines, old_ends, lines = parts[::2], [*parts[1::2], usual], new.split("\n")
    kept: list[str] = []
    ends: list[str] = []
    position = 0
    for start, end, new_start, new_end in diffs.hunks([printable(line) for line in old_lines], lines):
        count = new_end - new_start
        kept += old_lines[position:start] + _with_bytes_of(old_lines[start:end], lines[new_start:new_end])
        ends += old_ends[position:start] + (old_ends[start:end] + [usual] * count)[:count]
        position = end
    kept += old_lines[position:]
    ends = [*(ends + old_ends[position:])[:-1], ""]
    return "".join(line + end for line, end in zip(kept, ends, strict=True))


def _with_bytes_of(old: list[str], new: list[str]) -> list[str]:
    """Put back the bytes that the model was shown as U+FFFD, where it has copied every such sign."""
    meant = re.findall("[\ud800-\udfff\ufffd]", "".join(old))
    if len(meant) != sum(line.count("\ufffd") for line in new):
        return new
    signs = iter(meant)
    return [re.sub("\ufffd", lambda _: next(signs), line) for line in new]
