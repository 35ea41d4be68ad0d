"""A session's work, as it is shown before it is published and as it is handed over to be pushed."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

ObjectId = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]
ObjectIdOrNone = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64}|)$")]


class PublishedFile(TypedDict):
    path: str  # from the top of the repository
    type: Literal["CREATED", "MODIFIED", "DELETED"]
    diff: str  # empty for a binary file, and once the diffs before it are long
    uncertain: bool  # it may hold others' changes as well


class WorkPreview(TypedDict):
    tree: ObjectId  # of the commit that would be pushed
    branch: str  # that is checked out
    origin: str  # the URL of the workspace's remote, which an agent may have set
    files: list[PublishedFile]  # the uncommitted work
    commits: list[str]  # subjects of those under it that no remote is known to have, the latest first
    left_out: list[
        str
    ]  # changed files that git ignores, or that are in a submodule or another nested repository


class PackedWork(TypedDict):
    tree: ObjectId
    commit: ObjectId  # which is `head` if no work was uncommitted
    head: ObjectIdOrNone
    is_new: bool  # to the remote
    pack: str  # in base64, the objects that the remote lacks
    large_files: dict[ObjectId, str]  # in base64, the contents of the Git LFS files among them
