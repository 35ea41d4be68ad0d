"""Reading and merging git's index, as gitformat-index(5) lays it out, without running git."""

import hashlib
import struct
from typing import NamedTuple

HASHES = {20: "sha1", 32: "sha256"}  # by the size of a digest
STATUS_SIZE = 40  # the times, device, inode, mode, owner and size that come before an entry's object id
EXTENDED, STAGE, NAME_LENGTH = 0x4000, 0x3000, 0xFFF


class IndexEntry(NamedTuple):
    fields: bytes  # all that comes before the name
    meaning: bytes  # its mode, object id and flags: what is left without the cached file status


class Index(NamedTuple):
    entries: dict[tuple[bytes, int], IndexEntry]  # by name and stage
    hash_size: int
    is_whole: bool  # it needs no extension to be understood, as a split or sparse one does


def parse_index(content: bytes) -> Index | None:
    """Return None if it is not an index. Nothing in it names its hash, so each is tried."""
    for hash_size in HASHES:
        try:
            return _parse(content, hash_size)
        except (ValueError, IndexError, struct.error):
            continue
    return None


def _parse(content: bytes, hash_size: int) -> Index:
    signature, layout, count = struct.unpack_from(">4sII", content)
    if signature != b"DIRC" or layout not in (2, 3, 4):
        raise ValueError
    entries, position, name = {}, 12, b""
    for _ in range(count):
        start, position = position, position + STATUS_SIZE + hash_size + 2
        flags = content[position - 2] << 8 | content[position - 1]
        position += 2 if flags & EXTENDED else 0
        fields, shared = content[start:position], b""
        if layout == 4:  # a name says how much to cut from the end of the one before it
            cut, position = _varint(content, position)
            shared = name[: len(name) - cut]
        end = content.index(b"\0", position)
        name = shared + content[position:end]
        if flags & NAME_LENGTH != min(len(name), NAME_LENGTH):
            raise ValueError
        position = end + 1 if layout == 4 else start + (end - start + 8 & ~7)
        entries[name, flags & STAGE] = IndexEntry(fields, fields[24:28] + fields[STATUS_SIZE:])
    is_whole = True
    while position < len(content) - hash_size:
        extension, size = struct.unpack_from(">4sI", content, position)
        is_whole &= extension[:1].isupper()
        position += 8 + size
    if position != len(content) - hash_size:
        raise ValueError
    return Index(entries, hash_size, is_whole)


def _varint(content: bytes, position: int) -> tuple[int, int]:
    value = 0
    for end in range(position, position + 4):
        value |= content[end] & 0x7F
        if content[end] < 0x80:
            return value, end + 1
        value = value + 1 << 7
    raise ValueError


def merge_indexes(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Return `ours` with what changed from `base` to `theirs`. Where both changed a file, ours stands.

    An index that does not exist is b"". The result is None if one of them cannot be read.
    """
    sides = [parse_index(side) if side else Index({}, 0, True) for side in (base, ours, theirs)]
    indexes = [side for side in sides if side and side.is_whole]
    if len(indexes) < len(sides):
        return None
    old, our, their = map(_meanings, indexes)
    taken = {name for name in old.keys() | their.keys() if their.get(name) != old.get(name) == our.get(name)}
    if not taken:
        return ours
    entries = {key: entry for key, entry in indexes[1].entries.items() if key[0] not in taken}
    entries |= {key: entry for key, entry in indexes[2].entries.items() if key[0] in taken}
    return _format(entries, max(index.hash_size for index in indexes))


def _meanings(index: Index) -> dict[bytes, bytes]:
    """Return what is staged for each name, with all the stages of a conflict together."""
    meanings: dict[bytes, bytes] = {}
    for (name, _), entry in index.entries.items():
        meanings[name] = meanings.get(name, b"") + entry.meaning
    return meanings


def _format(entries: dict[tuple[bytes, int], IndexEntry], hash_size: int) -> bytes:
    pieces = [struct.pack(">4sII", b"DIRC", 3, len(entries))]
    for (name, _), entry in sorted(entries.items()):
        piece = entry.fields + name
        pieces.append(piece + bytes(8 - len(piece) % 8))
    content = b"".join(pieces)
    return content + hashlib.new(HASHES[hash_size], content, usedforsecurity=False).digest()
