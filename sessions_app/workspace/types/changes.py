"""Changes to files, as a workspace reports them."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

LineCount = Annotated[int, Field(ge=0, lt=2**31)]
ChangeType = Literal["CREATED", "MODIFIED", "DELETED", "NONE"]  # NONE: it is back as it was
ChangeDetail = Literal[
    "",
    "BINARY",
    "MODE",  # only its permissions changed
    "LARGE",  # its diff is too long to show
    "NOT_IN_PATCH",  # it is too large for a patch, but can be undone
    "NOT_KEPT",  # what it held was too large to keep, so it is in no patch and cannot be undone
    "REPOSITORY",  # it is a `.git` folder
]


class Totals(TypedDict):
    """The net of all that a family has done to one path in the workspace."""

    type: ChangeType
    lines_added: LineCount
    lines_deleted: LineCount
    as_of: Annotated[int, Field(ge=0, lt=2**63)]  # of two reports of a path, the later has the higher number


class Change(TypedDict):
    """The net of all that one author has done to one path."""

    author: str
    path: str
    type: ChangeType
    lines_added: LineCount
    lines_deleted: LineCount
    diff: str
    uncertain: bool  # the user or another agent may have made it
    detail: NotRequired[ChangeDetail]  # why there is no diff
    family: NotRequired[Totals]
    is_saved: NotRequired[bool]  # set by a worker that has saved its row ahead of the others'


class KeptPath(TypedDict):
    path: str
    reason: str


class Touched(TypedDict):
    """What an undo or a redo does to a workspace."""

    paths: list[str]  # the files that it changes, makes or removes
    kept: list[KeptPath]  # what it leaves as it is
    ignored: list[str]  # the other ignored files and folders in which it changes something
    refs: list[str]  # git's HEAD, and the branches, tags and stash that it moves


class Reversal(TypedDict):
    """The result of an undo or a redo."""

    redoable: bool
    touched: Touched
    changes: list[Change]  # afterwards, of all who have changed a path that it covered
