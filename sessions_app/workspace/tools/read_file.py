"""read_file: a bounded part of a file of any size."""

import asyncio
import io
import os
import stat
from typing import TextIO

from pydantic import Field

from sessions_app.tooling import approval
from sessions_app.tooling.arguments import PATH, Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all
from sessions_app.workspace.files.editing import Encoding, as_read, encoding_of, printable
from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.files.versions import LARGEST_KEPT, digest
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome, outcome

from .handling import WorkspaceCall, WorkspaceHandler

MOST_CHARACTERS = 50_000
LARGEST_INLINE = 128 * 1024
LARGEST_SEARCHED = 4 << 30
CHUNK = 1 << 20


class ReadFile(Arguments):
    """Read a text file, or list a folder. A long file comes in parts, each saying how to read on."""

    path: str = Field(description=PATH)
    offset: int = Field(1, description="First line to read, from 1. Negative counts from the end.")
    limit: int = Field(2000, ge=1, description="Most lines to read.")
    column: int = Field(0, ge=0, description="Characters to skip, to read on in a huge line.")


async def read_file(call: WorkspaceCall, wanted: ReadFile) -> Outcome:
    folder = call.folder
    path, descriptor = folder.open_named(wanted.path)
    try:
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_INLINE:
            content = os.read(descriptor, status.st_size)
            text = as_read(_encoding(content).decode(content))
            whole = len(text) <= MOST_CHARACTERS and text.count("\n") < wanted.limit
            if not whole or wanted.offset not in (0, 1) or wanted.column:
                text = _part(io.StringIO(text), wanted)
            return outcome(text or "[The file is empty.]", seen={shown(path): digest(content)})
    finally:
        os.close(descriptor)
    if stat.S_ISDIR(status.st_mode):
        return await asyncio.to_thread(_list, folder, path, wanted)
    return await asyncio.to_thread(_read_large, folder, path, wanted)


def _encoding(content: bytes) -> Encoding:
    if encoding := encoding_of(content):
        return encoding
    raise WorkspaceError("That is a binary file, or UTF-16 with no byte-order mark. Look at it with shell.")


def _list(folder: Folder, path: str, wanted: ReadFile) -> Outcome:
    with folder.inside(path) as descriptor, os.scandir(descriptor) as entries:
        names = sorted(shown(entry.name) + "/" * entry.is_dir(follow_symlinks=False) for entry in entries)
    return outcome(_part(io.StringIO("\n".join(names)), wanted) or "[The folder is empty.]")


def _read_large(folder: Folder, path: str, wanted: ReadFile) -> Outcome:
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
        encoding = _encoding(start)
        file.seek(len(encoding.mark))
        text = _part(io.TextIOWrapper(file, encoding.codec, "replace"), wanted)
    return outcome(printable(text), seen={shown(path): digest(start)} if replaceable else {})


def _part(stream: TextIO, wanted: ReadFile) -> str:
    first = max(1, wanted.offset if wanted.offset >= 0 else _count_lines(stream) + wanted.offset + 1)
    text = _skip(stream, first - 1, wanted.column)
    text += stream.read(max(0, MOST_CHARACTERS + 1 - len(text)))
    if not text and (first > 1 or wanted.column):
        raise WorkspaceError("That is past the end of the file. A negative offset reads its last lines.")
    *lines, rest = text[:MOST_CHARACTERS].split("\n", min(wanted.limit, MOST_CHARACTERS))
    if len(text) <= MOST_CHARACTERS and (len(lines) < wanted.limit or not rest):
        return text if wanted.offset >= 0 else f"[From line {first}.]\n{text}"
    if not lines:
        column = wanted.column + len(rest)
        return f"{rest}\n[Line {first} goes on. Read on with offset={first}, column={column}.]"
    following = first + len(lines)
    return "\n".join([*lines, f"[Lines {first} to {following - 1}. Read on with offset={following}.]"])


def _count_lines(stream: TextIO) -> int:
    start, count, last = stream.tell(), 0, "\n"
    while chunk := stream.read(CHUNK):
        count, last = count + chunk.count("\n"), chunk[-1]
    stream.seek(start)
    return count + (last != "\n")


def _skip(stream: TextIO, lines: int, characters: int) -> str:
    """Pass that many lines and then characters, and return what was read beyond them."""
    chunk = ""
    while lines and (chunk := stream.read(CHUNK)):
        passed = min(lines, chunk.count("\n"))
        lines -= passed
        chunk = "" if lines else chunk.split("\n", passed)[-1]
    while characters > len(chunk):
        characters -= len(chunk)
        if not (chunk := stream.read(CHUNK)):
            break
    return chunk[characters:]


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
