"""What became of the work in a private copy."""

from typing_extensions import TypedDict


class Merge(TypedDict):
    conflicts: list[str]
    branch: str  # where the work is kept, if it could not be merged
