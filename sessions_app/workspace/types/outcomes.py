"""What a tool's call may do, and how it ended."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from sessions_app.common.pictures import Picture

from .changes import Change

# Approval is the caller's business, so ASK arrives here as READ_WRITE.
Access = Literal["READ_ONLY", "READ_WRITE", "FULL"]


class Outcome(TypedDict):
    text: Annotated[str, Field(max_length=1_000_000)]  # for the model; the cause, if it failed
    failed: bool
    changes: list[Change]
    seen: dict[str, str]  # fingerprints, by path, of the files that the author now knows
    exit_code: NotRequired[Annotated[int, Field(gt=-256, lt=256)]]  # of a command that ran to its end
    pictures: NotRequired[list[Picture]]  # for the model, after the text


def outcome(
    text: str,
    *,
    failed: bool = False,
    seen: dict[str, str] | None = None,
    changes: list[Change] | None = None,
) -> Outcome:
    return {"text": text, "failed": failed, "changes": changes or [], "seen": seen or {}}
