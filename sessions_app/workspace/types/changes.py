"""Changes to files, as a workspace reports them."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

LineCount = Annotated[int, Field(ge=0, lt=2**31)]


class Change(TypedDict):
    """The net of all that one author has done to one path."""

    author: str
    path: str
    type: Literal["CREATED", "MODIFIED", "DELETED", "NONE"]  # NONE: it is back as it was
    lines_added: LineCount
    lines_deleted: LineCount
    diff: str  # empty for a binary or very large file
    uncertain: bool  # overlapping commands mean that another author may have made it


class Turn(TypedDict):
    """Where in a conversation a call is made. Edits are filed under it."""

    family: str  # the uid of the session whose undo covers the author: its parent's, or its own
    checkpoint: int  # stands for the user's latest message that the family has read, and only ever grows
