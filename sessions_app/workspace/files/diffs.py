"""Line diffs and three-way merges."""

import io
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

CONTEXT = 3
LARGEST_TABLE = 500_000_000  # bits that the minimal diff may use
MOST_STEPS = 1_000_000_000  # lines times changes, as other threads wait while they are compared


class Hunk(NamedTuple):
    """old[start:end] became new[new_start:new_end]."""

    start: int
    end: int
    new_start: int
    new_end: int


def split(content: bytes) -> list[bytes]:
    return io.BytesIO(content).readlines()


def hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    from rapidfuzz.distance import Indel, Levenshtein, Postfix, Prefix  # difflib can take minutes

    numbers: dict[Hashable, int] = {}
    first, second = ([numbers.setdefault(line, len(numbers)) for line in lines] for lines in (old, new))
    head = Prefix.similarity(first, second)
    tail = Postfix.similarity(first[head:], second[head:])
    old_size, new_size = len(old) - head - tail, len(new) - head - tail
    affordable = MOST_STEPS // max(old_size, new_size, 1)
    if old_size * new_size <= LARGEST_TABLE:
        steps = Indel.opcodes(first, second)
    elif Levenshtein.distance(first, second, score_cutoff=affordable, score_hint=64) <= affordable:
        steps = Levenshtein.opcodes(first, second, score_hint=64)
    else:
        return [Hunk(head, head + old_size, head, head + new_size)]
    found: list[Hunk] = []
    for tag, start, end, new_start, new_end in steps.as_list():
        if tag == "equal":
            continue
        if found and found[-1].end == start:
            start, _, new_start, _ = found.pop()
        found.append(Hunk(start, end, new_start, new_end))
    return found


class _Replacement(NamedTuple):
    """old[start:end] becomes `lines`. Among repeated lines, it could as well have begun at `earliest`."""

    start: int
    end: int
    lines: tuple[bytes, ...]
    earliest: int

    @property
    def growth(self) -> int:
        return len(self.lines) - (self.end - self.start)


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Return both sides' changes, or None if they touch the same lines or insert at the same place.

    Unlike git, this merges changes to neighbouring lines, as an undo must keep an edit to the next line.
    It is also None where repeated lines leave it open whether the sides made one change or two.
    """
    old, *sides = map(split, (base, ours, theirs))
    own, other = ({each[:3]: each for each in _replacements(old, side)} for side in sides)
    changes = own | other
    landmarks = _unrepeated(old).intersection(*map(_unrepeated, sides))
    for group in _groups(old, sorted(changes.values()), landmarks):
        if _is_ambiguous(old, *({each for each in group if each[:3] in side} for side in (own, other))):
            return None
    pieces: list[bytes] = []
    previous = _Replacement(-1, 0, (b"",), -1)  # of no growth
    for change in sorted(changes.values()):
        if _collide(previous, change):
            return None
        pieces += [*old[previous.end : change.start], *change.lines]
        previous = change
    pieces += old[previous.end :]
    return b"".join(pieces) if all(piece.endswith(b"\n") for piece in pieces[:-1]) else None


def _replacements(old: list[bytes], new: list[bytes]) -> Iterator[_Replacement]:
    """Give each hunk as late as it can be, so that the same change on two sides is seen to be the same."""
    found, floor = deque(hunks(old, new)), 0
    while found:
        start, end, new_start, new_end = found.popleft()
        while (start == end or new_start == new_end) and end < len(old):
            if found and found[0].start == end:
                _, end, _, new_end = found.popleft()
            elif old[end] == (new[new_start] if start == end else old[start]):
                start, end, new_start, new_end = start + 1, end + 1, new_start + 1, new_end + 1
            else:
                break
        moved = [*old[start:end], *new[new_start:new_end]]
        earliest, can_slide = start, start == end or new_start == new_end
        while (
            can_slide and earliest > floor and old[earliest - 1] == moved[(earliest - start - 1) % len(moved)]
        ):
            earliest -= 1
        yield _Replacement(start, end, tuple(new[new_start:new_end]), earliest)
        floor = end + 1


def _unrepeated(lines: list[bytes]) -> set[bytes]:
    return {line for line, count in Counter(lines).items() if count == 1}


def _groups(old: list[bytes], changes: list[_Replacement], landmarks: set[bytes]) -> list[list[_Replacement]]:
    """Split sorted changes at each unchanged line that all versions have once, as no change can cross it."""
    groups: list[list[_Replacement]] = []
    end = 0
    for change in changes:
        if not groups or not landmarks.isdisjoint(old[end : change.start]):
            groups.append([])
        groups[-1].append(change)
        end = max(end, change.end)
    return groups


def _is_ambiguous(old: list[bytes], ours: set[_Replacement], theirs: set[_Replacement]) -> bool:
    """Say whether two sides' changes in one group may hold one change that their diffs put in two places."""
    if ours == theirs or not any(each.growth for each in ours | theirs):
        return False
    fixed = {each for each in ours & theirs if each.earliest == each.start}
    our_lines, their_lines = (_signed_lines(old, side - fixed) for side in (ours, theirs))
    return not our_lines.isdisjoint(their_lines)


def _signed_lines(old: list[bytes], changes: Iterable[_Replacement]) -> set[bytes]:
    """Return the lines that these changes remove and add, marked as in a diff."""
    lines: set[bytes] = set()
    for each in changes:
        lines.update(b"-" + line for line in old[each.start : each.end])
        lines.update(b"+" + line for line in each.lines)
    return lines


def _collide(first: _Replacement, second: _Replacement) -> bool:
    if second.earliest < first.end or first[:2] == second[:2]:
        return True
    if second.earliest > first.end or first.growth * second.growth <= 0:
        return False
    # They can lie against each other, so one may hold the very insertion or removal that the other is.
    return second.earliest < second.start or not set(first.lines).isdisjoint(second.lines)


def unified(before: bytes, after: bytes) -> Iterator[bytes]:
    """Give the lines of a unified diff, less its header."""
    old, new = split(before), split(after)
    groups: list[list[Hunk]] = []
    for hunk in hunks(old, new):
        if not groups or hunk.start - groups[-1][-1].end > 2 * CONTEXT:
            groups.append([])
        groups[-1].append(hunk)
    for group in groups:
        first, last = group[0], group[-1]
        lead, trail = min(CONTEXT, first.start), min(CONTEXT, len(old) - last.end)
        position = first.start - lead
        new_span = _span(first.new_start - lead, last.new_end + trail)
        yield b"@@ -%s +%s @@\n" % (_span(position, last.end + trail), new_span)
        for hunk in group:
            yield from _marked(b" ", old[position : hunk.start])
            yield from _marked(b"-", old[hunk.start : hunk.end])
            yield from _marked(b"+", new[hunk.new_start : hunk.new_end])
            position = hunk.end
        yield from _marked(b" ", old[position : position + trail])


def _span(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + (end > start), end - start)


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")
