"""Leaving conflicts for someone to resolve, and telling whether they have."""

import re
import tempfile

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.tracking.plans import NEW_FILE

from .copy_work import CopyWork
from .file_versions import FileVersion, are_same, version_at
from .three_way import OURS, THEIRS, Merged

MARKER = re.compile(rf"^(<{{7,}} {OURS}|>{{7,}} {THEIRS})\b".encode(), re.MULTILINE)
SIDE_SUFFIXES = (f"~{OURS}", f"~{THEIRS}")
DELETED = b"The subagent deleted or moved this file. Delete this note when that is settled.\n"


def mark(work: CopyWork, merged: Merged, ours: Folder) -> list[str]:
    """Make every conflict visible in `merged`, and give the paths that show them.

    Where git writes no markers, as for a binary or a deleted file, the work's version goes beside the file.
    """
    shown, notes = [], Folder(tempfile.mkdtemp(dir=work.scratch), "")
    notes.put("deleted", NEW_FILE, DELETED)
    for path in merged.conflicts:
        result = merged.files[path][1] if path in merged.files else version_at(ours, path)
        if path.endswith(SIDE_SUFFIXES) or _has_markers(result):
            shown.append(path)
            continue
        theirs = work.files[path][1] if path in work.files else result
        if are_same(result, theirs) and path in merged.files and not merged.files[path][0]:
            del merged.files[path]  # the workspace does not have it, and that holds until someone decides
        beside = f"{path}~{THEIRS}"
        merged.files[beside] = (version_at(ours, beside), theirs or version_at(notes, "deleted"))
        shown.append(beside)
    return shown


def unresolved(work: CopyWork) -> list[str]:
    """Of the conflicts that the agent was given, those that its files still show."""
    folder = work.copy.folder()
    versions = {path: version_at(folder, path) for path in work.copy.inheritance()["unresolved"]}
    return [
        path
        for path, version in versions.items()
        if version and (path.endswith(SIDE_SUFFIXES) or _has_markers(version))
    ]


def _has_markers(version: FileVersion | None) -> bool:
    return bool(version and MARKER.search(version.content))
