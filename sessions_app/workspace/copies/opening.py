"""Getting a copy ready for its agent's next task."""

from . import conflicts, copy_work, leftovers, making, old_copies, three_way
from .handles import Copy
from .leftovers import listed

FRESH = "You now have a fresh copy of the workspace as it is now."
CARRIED = "Your copy now has the workspace as it is now, and your unmerged work on top of it, uncommitted."
CONFLICTS = (
    "Your work conflicts with changes that were made to the workspace meanwhile. Resolve that in: {}. "
    "Keep what both sides meant. Nothing of yours is merged until the conflict markers, and any files whose "
    "names end in ~subagent or ~workspace, are gone."
)


def open_copy(copy: Copy, key: str, newer_than: str, *, refresh: bool = False) -> str:
    """Make the copy, or bring one with unmerged work up to date. Gives what its agent must be told.

    An open one is left alone, unless `refresh`.
    """
    with copy.lock():
        record = copy.record()
        if key and key in record["openings"]:
            return record["openings"][key]
        making.finish_replacing(copy)
        old_copies.convert(copy, newer_than)
        copy.stop_marker.unlink(missing_ok=True)
        notices = []
        if is_new := not copy.open_marker.exists() or refresh:
            notices = _renew(copy, newer_than, had_one=bool(record["reports"]))
            leftovers.restore(copy)
        opening = "\n".join(notices)
        if is_new:
            notes = copy.record()["notes"] if refresh else []
            copy.open_marker.touch()
            copy.update_record(openings=record["openings"] | {key: opening}, latest=key, notes=notes)
        return opening


def _renew(copy: Copy, newer_than: str, *, had_one: bool) -> list[str]:
    if copy.exists():
        notices = [CARRIED, *_carry_over(copy, newer_than)]
    else:
        making.make(copy, newer_than)
        making.complete(copy)
        notices = [FRESH] * had_one
    if left_out := copy.start().facts["left_out"]:
        notices.append(f"Your copy lacks these ignored folders, which are too large: {listed(left_out)}.")
    return notices


def _carry_over(copy: Copy, newer_than: str) -> list[str]:
    """Replace the copy with a new one that has its work merged in, conflicts and all."""
    successor = copy.successor()
    with copy.scratch() as scratch:
        found = copy_work.find(copy, scratch)
        if copy.open_marker.exists():
            leftovers.set_aside(found)
        folder = making.make(successor, newer_than, in_place_of=copy.name)
        merged = three_way.merge(found, folder, successor.start().source_files)
        unresolved = sorted({*conflicts.unresolved(found), *conflicts.mark(found, merged, folder)})
        making.write(folder, merged)
        making.complete(successor, unresolved)
    making.replace(copy, successor)
    return [CONFLICTS.format(listed(unresolved)), merged.hunks] if unresolved else []
