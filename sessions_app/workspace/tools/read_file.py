"""read_file: a bounded part of a file of any size, a picture, or a folder's entries."""

import io
import os
import stat
from typing import NamedTuple, TextIO

from pydantic import Field

from sessions_app.common.pictures import LARGEST_FILE, BadPicture, load_picture, looks_like_picture
from sessions_app.common.user_threads import on_user_thread
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all
from sessions_app.workspace.files import read_parts
from sessions_app.workspace.files.editing import printable
from sessions_app.workspace.files.encodings import UNDECODED, Encoding, encoding_of
from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.files.versions import LARGEST_KEPT, digest
from sessions_app.workspace.git.logins import is_settings_file, without_logins
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome, outcome

from .handling import WorkspaceCall, WorkspaceHandler

MOST_CHARACTERS = 50_000
LARGEST_INLINE = 128 * 1024
LARGEST_SEARCHED = 4 << 30
CHUNK = 1 << 20
NOT_DECODED = (
    "[This file is not {}. Bytes that could not be read are shown as U+FFFD, and edits keep them. "
    "Read it again with its `encoding`, such as gbk, shift_jis or cp1252.]\n"
)


class ReadFile(Arguments):
    """Read a text file or a picture, or list a folder. A long file comes in parts."""

    path: str
    offset: int = Field(1, description="First line, from 1. Negative counts from the end.")
    limit: int = Field(2000, ge=1, description="Most lines.")
    column: int = Field(0, ge=0, description="Characters to skip.")
    encoding: str = Field("", description="If not UTF-8, such as gbk.")


class FilePart(NamedTuple):
    text: str  # with advice on how to read on
    start: int  # in characters
    end: int | None  # None at the end of the file


async def read_file(call: WorkspaceCall, wanted: ReadFile) -> Outcome:
    folder, name = call.locate(wanted.path)
    result = await _read(folder, name, wanted)
    if folder is not call.folder:  # such as saved output, which no file tool can write
        result["seen"] = {}
    return result


async def _read(folder: Folder, name: str, wanted: ReadFile) -> Outcome:
    path, descriptor = folder.open_named(name)
    try:
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode) and is_settings_file(folder, path):
            content = await on_user_thread(without_logins, os.read(descriptor, CHUNK))
            return _read_small(path, content, wanted)
        if stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_INLINE:
            content = os.read(descriptor, status.st_size)
            if not looks_like_picture(content):
                return _read_small(path, content, wanted)
    finally:
        os.close(descriptor)
    return await on_user_thread(_list if stat.S_ISDIR(status.st_mode) else _read_large, folder, path, wanted)


def _read_small(path: str, content: bytes, wanted: ReadFile) -> Outcome:
    encoding = _encoding(content, wanted)
    text = encoding.decode(content)
    fits = len(text) <= MOST_CHARACTERS and text.count("\n") < wanted.limit and "\r" not in text
    if fits and wanted.offset in (0, 1) and not wanted.column:
        part = FilePart(text, 0, None)
    else:
        part = _part(io.StringIO(text, newline=None), wanted)
    return _text_outcome(path, part, encoding, digest(content))


def _read_large(folder: Folder, path: str, wanted: ReadFile) -> Outcome:
    """Read a large file or a picture. This blocks."""
    with open(folder.open(path), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise WorkspaceError(f"{wanted.path} is a pipe or a device, not a regular file.")
        if status.st_size > LARGEST_SEARCHED and (wanted.offset not in (0, 1) or wanted.column):
            raise WorkspaceError(
                f"Only the start of a file over {LARGEST_SEARCHED >> 30} GB is read. Use shell."
            )
        replaceable = status.st_size <= LARGEST_KEPT
        start = file.read(LARGEST_KEPT if replaceable else CHUNK)
        if looks_like_picture(start):
            return _picture_outcome(path, start, status.st_size)
        encoding = _encoding(start, wanted)
        file.seek(len(encoding.mark))
        part = _part(io.TextIOWrapper(file, encoding.codec, encoding.errors), wanted)
    return _text_outcome(path, part, encoding, digest(start) if replaceable else "")


def _encoding(content: bytes, wanted: ReadFile) -> Encoding:
    if encoding := encoding_of(content, wanted.encoding):
        return encoding
    raise WorkspaceError(
        "That is a binary file: look at it with shell. If it is UTF-16, give its `encoding`."
    )


def _text_outcome(path: str, part: FilePart, encoding: Encoding, fingerprint: str) -> Outcome:
    text = printable(part.text) or "[The file is empty.]"
    if not part.text.isascii() and UNDECODED.search(part.text):
        text = NOT_DECODED.format(encoding.codec.upper()) + text
    key = read_parts.key_of(shown(path), part.start, part.end)
    return outcome(text, seen={key: fingerprint} if fingerprint else {})


def _picture_outcome(path: str, content: bytes, size: int) -> Outcome:
    try:
        if size > LARGEST_FILE:
            raise BadPicture(f"it is larger than {LARGEST_FILE >> 20} MiB")
        picture = load_picture(content)
    except BadPicture as error:
        raise WorkspaceError(f"The picture {shown(path)} cannot be shown: {error}.") from None
    result = outcome(f"[The picture {shown(path)}, shown at {picture['width']}x{picture['height']}.]")
    result["pictures"] = [picture]
    return result


def _list(folder: Folder, path: str, wanted: ReadFile) -> Outcome:
    def entry(name: str) -> str:
        status = folder.stat(os.path.join(path, name))
        return shown(name) + ("/" if status and stat.S_ISDIR(status.st_mode) else "")

    listing = "\n".join(sorted(map(entry, folder.names(path))))
    return outcome(_part(io.StringIO(listing), wanted).text or "[The folder is empty.]")


def _part(stream: TextIO, wanted: ReadFile) -> FilePart:
    first = max(1, wanted.offset if wanted.offset >= 0 else _count_lines(stream) + wanted.offset + 1)
    start, text = _skip(stream, first - 1, wanted.column)
    text += stream.read(max(0, MOST_CHARACTERS + 1 - len(text)))
    if not text and (first > 1 or wanted.column):
        raise WorkspaceError("That is past the end of the file. A negative offset reads its last lines.")
    *lines, rest = text[:MOST_CHARACTERS].split("\n", min(wanted.limit, MOST_CHARACTERS))
    if len(text) <= MOST_CHARACTERS and (len(lines) < wanted.limit or not rest):
        return FilePart(text if wanted.offset >= 0 else f"[From line {first}.]\n{text}", start, None)
    if not lines:
        advice = f"[Line {first} goes on. Read on with offset={first}, column={wanted.column + len(rest)}.]"
        return FilePart(f"{rest}\n{advice}", start, start + len(rest))
    following, text = first + len(lines), "\n".join([*lines, ""])
    advice = f"[Lines {first} to {following - 1}. Read on with offset={following}.]"
    return FilePart(text + advice, start, start + len(text))


def _count_lines(stream: TextIO) -> int:
    start, count, last = stream.tell(), 0, "\n"
    while chunk := stream.read(CHUNK):
        count, last = count + chunk.count("\n"), chunk[-1]
    stream.seek(start)
    return count + (last != "\n")


def _skip(stream: TextIO, lines: int, characters: int) -> tuple[int, str]:
    """Pass that many lines and then characters. Returns the place reached, and what was read beyond it."""
    chunk, total = "", 0
    while lines and (chunk := stream.read(CHUNK)):
        total += len(chunk)
        passed = min(lines, chunk.count("\n"))
        lines -= passed
        chunk = "" if lines else chunk.split("\n", passed)[-1]
    while characters > len(chunk):
        characters -= len(chunk)
        if not (chunk := stream.read(CHUNK)):
            break
        total += len(chunk)
    beyond = chunk[characters:]
    return total - len(beyond), beyond


TOOL = Tool(
    name="read_file",
    arguments=ReadFile,
    kind=Kind.READ,
    offered=to_all,
    approval=approval.never,
    label=Label(gettext_noop("Read"), "file", "path"),
    handler=WorkspaceHandler(read_file),
    role_names=("read",),
)
