"""What a tool's call may do, and how it ended."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from sessions_app.common.pictures import Picture

from .changes import Change

# Approval is the caller's business, so ASK arrives here as READ_WRITE.
Access = Literal["READ_ONLY", "READ_WRITE", "FULL"]


class Caller(TypedDict):
    """The user for whom a command is run."""

    user_id: int  # whose package caches it uses
    username: str
    email: str
    is_operator: bool  # an admin, or on a runner's computer its owner


# For a tool that does not depend on the user, and for a call that release 0.1 stored.
UNKNOWN_CALLER = Caller(user_id=0, username="Retinue", email="", is_operator=False)


class Outcome(TypedDict):
    text: Annotated[str, Field(max_length=1_000_000)]  # for the model; the cause, if it failed
    failed: bool
    changes: list[Change]
    seen: dict[str, str]  # fingerprints, by path, of the files that the author now knows
    exit_code: NotRequired[Annotated[int, Field(gt=-256, lt=256)]]  # of a command that ran to its end
    pictures: NotRequired[list[Picture]]  # for the model, after the text
    refused_hosts: NotRequired[Annotated[list[str], Field(max_length=100)]]  # that are not allowed


def outcome(
    text: str,
    *,
    failed: bool = False,
    seen: dict[str, str] | None = None,
    changes: list[Change] | None = None,
) -> Outcome:
    return {"text": text, "failed": failed, "changes": changes or [], "seen": seen or {}}
