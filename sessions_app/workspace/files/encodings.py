"""Turning a file's bytes into text and back without loss. No encoding is ever guessed."""

import codecs
import re
from typing import NamedTuple

from sessions_app.workspace.types import WorkspaceError

MARKS = {  # UTF-32's begins with UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
ANY_MARK = tuple(MARKS)
UNDECODED = re.compile("[\ud800-\udfff]")  # what stands for bytes that are not text in the encoding
_MARKED = {"utf-8-sig": codecs.BOM_UTF8, "utf-16": codecs.BOM_UTF16_LE, "utf-32": codecs.BOM_UTF32_LE}
# Python calls these text encodings, but no file is saved in them, and some take quadratic time.
_NOT_FOR_FILES = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined", "charmap"}


class Encoding(NamedTuple):
    mark: bytes
    codec: str

    @property
    def errors(self) -> str:
        return "surrogatepass" if self.codec.endswith(("-le", "-be")) else "surrogateescape"

    def decode(self, content: bytes) -> str:
        """Decode, with a lone surrogate for each byte that is not text, so that `encode` can put it back."""
        try:
            return content[len(self.mark) :].decode(self.codec, self.errors)
        except UnicodeDecodeError as error:
            raise WorkspaceError(f"The file is not valid {self.codec} ({error.reason}). Use shell.") from None

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.codec, self.errors)
        except UnicodeEncodeError as error:
            raise WorkspaceError(
                f"{self.codec} cannot hold {text[error.start]!r}. Leave that out, or first convert the file."
            ) from None


UTF8 = Encoding(b"", "utf-8")


def named_encoding(name: str) -> Encoding:
    try:
        codec = codecs.lookup(name.strip()).name
        if codec in _NOT_FOR_FILES:
            raise LookupError
        "a".encode(codec)  # refuses such codecs as zlib
    except (LookupError, ValueError):
        raise WorkspaceError(
            f"{name[:40]!r} is not a known encoding. Use one such as utf-8, gbk, shift_jis or cp1252."
        ) from None
    return Encoding(_MARKED[codec], MARKS[_MARKED[codec]]) if codec in _MARKED else Encoding(b"", codec)


def encoding_of(content: bytes, name: str = "") -> Encoding | None:
    """The encoding that a byte-order mark gives, else the named one, else UTF-8. None for a binary file."""
    named = named_encoding(name) if name else None
    if content.startswith(ANY_MARK):
        return next(Encoding(mark, codec) for mark, codec in MARKS.items() if content.startswith(mark))
    if named:
        return named._replace(mark=b"")
    return None if content.find(b"\0", 0, 8000) >= 0 else UTF8  # git's own rule
