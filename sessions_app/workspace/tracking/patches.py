"""A patch that `git apply` takes."""

import base64
import hashlib
import os
import re
import stat
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from sessions_app.workspace.files import diffs
from sessions_app.workspace.files.versions import ABSENT, LARGEST_MERGED, mode_of

from . import edit_log
from .net_changes import net_step
from .store import Store


def git_mode(version: str) -> bytes:
    mode = mode_of(version)
    return b"120000" if stat.S_ISLNK(mode) else b"100755" if mode & stat.S_IXUSR else b"100644"


def git_id(content: bytes) -> bytes:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest().encode()


def quoted(path: str) -> bytes:
    name = os.fsencode(path)
    escaped = re.sub(rb'[^!-~]|["\\]', lambda found: b"\\%03o" % found[0][0], name)
    return name if escaped == name else b'"%s"' % escaped


class NetFile(NamedTuple):
    path: str
    before: str
    after: str
    uncertain: bool


def net_files(store: Store, authors: list[str]) -> list[NetFile]:
    """Return the net of these authors' work on each file, less what commands did to ignored ones."""
    return [
        NetFile(path, *step, any(edit.uncertain for edit in edits))
        for path, edits in sorted(edit_log.by_path(edit_log.of_authors(store, authors)).items())
        if (step := net_step(store, edits))
    ]


def patch(store: Store, authors: list[str], prefix: str) -> bytes:
    """Make a patch of these authors' work. Paths begin with `prefix`, the way from the repository's top.

    In a subfolder, `git apply` silently skips any other paths.
    """
    notes: list[bytes] = []
    removals: list[bytes] = []  # first, so that a folder can take a file's name
    others: list[bytes] = []
    for path, before, after, _ in net_files(store, authors):
        old, new = store.content(before), store.content(after)
        if old is None or new is None:
            notes.append(b"Left out, as it is too large: %s\n" % quoted(path))
            continue
        if before and (not after or stat.S_IFMT(mode_of(before)) != stat.S_IFMT(mode_of(after))):
            removals += _file_patch(prefix + path, before, ABSENT, old, b"")
            before, old = ABSENT, b""
        if after and (not before or old != new or git_mode(before) != git_mode(after)):
            others += _file_patch(prefix + path, before, after, old, new)
    return b"".join(notes + removals + others)


def _file_patch(path: str, before: str, after: str, old: bytes, new: bytes) -> Iterator[bytes]:
    old_name, new_name = quoted(f"a/{path}"), quoted(f"b/{path}")
    yield b"diff --git %s %s\n" % (old_name, new_name)
    mode = b""
    if not before:
        yield b"new file mode %s\n" % git_mode(after)
    elif not after:
        yield b"deleted file mode %s\n" % git_mode(before)
    elif git_mode(before) != git_mode(after):
        yield b"old mode %s\nnew mode %s\n" % (git_mode(before), git_mode(after))
    else:
        mode = b" " + git_mode(after)
    yield b"index %s..%s%s\n" % (
        git_id(old) if before else b"0" * 40,
        git_id(new) if after else b"0" * 40,
        mode,
    )
    if old == new:
        return
    if b"\0" in old or b"\0" in new or max(len(old), len(new)) > LARGEST_MERGED:
        yield from (b"GIT binary patch\n", *_literal(new), *_literal(old))
    else:
        yield b"--- %s\n+++ %s\n" % (
            old_name if before else b"/dev/null",
            new_name if after else b"/dev/null",
        )
        yield from diffs.unified(old, new)


def _literal(content: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(content)
    packed = zlib.compress(content)
    for start in range(0, len(packed), 52):
        piece = packed[start : start + 52]
        length = ord("A") + len(piece) - 1 if len(piece) <= 26 else ord("a") + len(piece) - 27
        yield b"%c%s\n" % (length, base64.b85encode(piece, pad=True))
    yield b"\n"
