"""Edits to a file's text that keep its encoding, byte-order mark, line ends and every untouched byte."""

import codecs
import re
from bisect import bisect_left
from typing import NamedTuple

from sessions_app.workspace.types import WorkspaceError

from . import diffs

MARKS = {  # UTF-32's begins with UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
ANY_MARK = tuple(MARKS)
UNDECODED = re.compile("[\ud800-\udfff]")
LINE_END = re.compile(r"(\r\n|\r|\n)")


class Encoding(NamedTuple):
    mark: bytes
    codec: str

    @property
    def errors(self) -> str:
        return "surrogatepass" if self.codec.endswith(("le", "be")) else "surrogateescape"

    def decode(self, content: bytes) -> str:
        """Losslessly: `encode` gives the same bytes back."""
        try:
            return content[len(self.mark) :].decode(self.codec, self.errors)
        except UnicodeDecodeError as error:
            raise WorkspaceError(f"The file is not valid {self.codec} ({error.reason}). Use shell.") from None

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.codec, self.errors)
        except UnicodeEncodeError as error:
            raise WorkspaceError(
                f"The file is not UTF-8, and {self.codec} cannot hold {text[error.start]!r}. "
                "Leave that out, or first convert the file with iconv."
            ) from None


UTF8, WINDOWS = Encoding(b"", "utf-8"), Encoding(b"", "cp1252")


def encoding_of(content: bytes) -> Encoding | None:
    """None for a binary file. Text that is mostly not UTF-8 is taken a byte to a character, losing none."""
    if content.startswith(ANY_MARK):
        return next(Encoding(mark, codec) for mark, codec in MARKS.items() if content.startswith(mark))
    if content.find(b"\0", 0, 8000) >= 0:  # git's own rule
        return None
    if content.isascii():
        return UTF8
    # In Shift-JIS or GBK, some bytes form UTF-8 by chance.
    valid, plain = len(content.decode(errors="ignore").encode()), len(content.decode("ascii", "ignore"))
    return UTF8 if valid - plain >= len(content) - valid else WINDOWS


def printable(text: str) -> str:
    """Text that JSON and any database can hold, a character for a character."""
    return (text if text.isascii() else UNDECODED.sub("\ufffd", text)).replace("\0", "\u2400")


def as_read(text: str) -> str:
    """Text as the model is shown it."""
    return printable(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)


def rewrite(content: bytes, new: str) -> bytes:
    encoding = encoding_of(content) or UTF8
    old = encoding.decode(content)
    if encoding.mark:
        new = new.removeprefix("\ufeff")
    usual = _usual_line_end(old)
    if usual or printable(old) != old:
        new = _restyle(old, new, usual or "\n")
    return encoding.encode(new)


def edit(content: bytes, old: str, new: str, replace_all: bool) -> tuple[bytes, int]:
    """The edited content, and how many places were changed."""
    encoding = encoding_of(content)
    if encoding is None:
        raise WorkspaceError("That is a binary file. Change it with shell.")
    if encoding.mark:
        old, new = old.removeprefix("\ufeff"), new.removeprefix("\ufeff")
    text, old = encoding.decode(content), as_read(old)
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
    return encoding.encode("".join(pieces) + text[position:]), len(places)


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
    """`new`, with the bytes of the lines that it shares with `old`, and the ends of those it replaces."""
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
    """A model copies the sign that it was shown for a byte that is no text, and means that byte."""
    meant = re.findall("[\ud800-\udfff\ufffd]", "".join(old))
    if len(meant) != sum(line.count("\ufffd") for line in new):
        return new
    signs = iter(meant)
    return [re.sub("\ufffd", lambda _: next(signs), line) for line in new]
