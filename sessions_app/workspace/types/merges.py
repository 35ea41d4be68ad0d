"""What became of the work in a private copy."""

from typing import Literal

from typing_extensions import TypedDict

from .changes import Change

MergeState = Literal["PENDING", "MERGED", "UNCHANGED", "HELD", "CONFLICT", "DROPPED", "SHELVED"]
# "keep" leaves unmerged work as it is, and only finds out whether it conflicts by now.
Decision = Literal["merge", "merge_with_markers", "hold", "shelve", "keep", "drop"]
# What a report follows: the agent's answer, its being stopped, or a decision by its parent or by a person.
Occasion = Literal["answer", "shelving", "parent", "user"]
AWAITING_DECISION: tuple[MergeState, ...] = ("HELD", "CONFLICT", "SHELVED")  # it can be merged or dropped


class Merge(TypedDict):
    state: MergeState
    branch: str | None  # holds the work while it is not merged
    conflicts: list[str]


class KeptWork(TypedDict):
    """Says whose unmerged work is meant, and under which checkpoint of its family a merge is filed."""

    author: str
    copy: str
    family: str
    checkpoint: int


class CopyReport(TypedDict):
    """How a merge, a hold, a shelving or a drop ended."""

    merge: Merge
    notes: list[str]  # what else the copy held, and where that is now
    hunks: str  # the conflicts, as a diff against the workspace
    changes: list[Change]  # the work while it is kept, and then all that its author has merged


def is_settled(merge: Merge) -> bool:
    """Whether the work has been merged or dropped, or there was none."""
    return merge["state"] not in (*AWAITING_DECISION, "PENDING")


def merge_of(state: MergeState, branch: str | None = None, conflicts: list[str] | None = None) -> Merge:
    return {"state": state, "branch": branch, "conflicts": conflicts or []}


def report_of(
    state: MergeState, conflicts: list[str] | None = None, notes: list[str] | None = None
) -> CopyReport:
    return {"merge": merge_of(state, None, conflicts), "notes": notes or [], "hunks": "", "changes": []}
