"""Handing out work that has not been merged."""

from sessions_app.workspace.tracking.patches import quoted

from . import copy_work, making, old_copies, raw_trees, starts
from .handles import Copy
from .raw_trees import SCRATCH_REFS

DIFF = f"git diff-tree -r -p --binary --full-index --no-renames {SCRATCH_REFS}/base {SCRATCH_REFS}/work"


def patch(copy: Copy) -> bytes:
    """The work as a patch on the files that it began from, with paths from the repository's top."""
    with copy.lock():
        making.finish_replacing(copy)
        old_copies.convert(copy, starts.last_begun(copy.state))
        if not copy.exists():
            return b""
        with copy.scratch() as scratch:
            files = copy_work.find(copy, scratch).files
            large = {path for path, sides in files.items() if any(side and side.is_large for side in sides)}
            before, after = ({path: files[path][side] for path in files.keys() - large} for side in (0, 1))
            view = copy.git(scratch)
            raw_trees.store(view, before, {"work": after}, set())
            notes = (b"Left out, as it is too large: %s\n" % quoted(path) for path in sorted(large))
            return b"".join(notes) + view.run(DIFF)
