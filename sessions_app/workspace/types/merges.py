"""What became of the work in a private copy."""

from typing import Literal

from typing_extensions import TypedDict

from .changes import Change

MergeState = Literal["PENDING", "MERGED", "UNCHANGED", "HELD", "CONFLICT", "DROPPED", "SHELVED"]
Decision = Literal["merge", "merge_with_markers", "hold", "shelve", "drop"]
AWAITING_DECISION: tuple[MergeState, ...] = ("HELD", "CONFLICT", "SHELVED")  # it can be merged or dropped


class Merge(TypedDict):
    state: MergeState
    branch: str | None  # holds the work while it is not merged
    conflicts: list[str]


class CopyReport(TypedDict):
    """How a merge, a hold, a shelving or a drop ended."""

    merge: Merge
    notes: list[str]  # what else the copy held, and where that is now
    hunks: str  # the conflicts, as a diff against the workspace
    changes: list[Change]  # the work while it is kept, and then all that its author has merged


def merge_of(state: MergeState, branch: str | None = None, conflicts: list[str] | None = None) -> Merge:
    return {"state": state, "branch": branch, "conflicts": conflicts or []}


def report_of(
    state: MergeState, conflicts: list[str] | None = None, notes: list[str] | None = None
) -> CopyReport:
    return {"merge": merge_of(state, None, conflicts), "notes": notes or [], "hunks": "", "changes": []}
