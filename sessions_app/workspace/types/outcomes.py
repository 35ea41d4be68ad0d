"""What a tool's call may do, and how it ended."""

import hashlib
from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from sessions_app.common.pictures import Picture

from .changes import Change

# Approval is the caller's business, so ASK arrives here as READ_WRITE.
Access = Literal["READ_ONLY", "READ_WRITE", "FULL"]
LOST = "was lost, as Retinue was stopped or restarted"  # the ending of a process that had none of its own
MOST_PLAIN_OUTPUT = 1_000_000  # bytes
CallKey = Annotated[str, Field(max_length=100)]
ProcessId = Annotated[str, Field(max_length=20)]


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
    # All of a command's output and nothing else, if that was asked for and is not too long.
    output: NotRequired[Annotated[str, Field(max_length=MOST_PLAIN_OUTPUT)]]
    in_background: NotRequired[bool]  # the command goes on as a background process
    interrupted: NotRequired[bool]  # it returned early for the user's message, so later calls must not run
    ended_process: NotRequired[ProcessId]  # the text says that this process has ended


class LiveOutput(TypedDict):
    """A piece of a running command's output. It may overlap the pieces before it."""

    key: CallKey
    offset: Annotated[int, Field(ge=0, lt=2**53)]  # in characters
    text: Annotated[str, Field(max_length=100_000)]


class CommandReport(TypedDict):
    """What a worker or runner saves of a command that is running, or has ended in the background."""

    key: CallKey
    last_output: Annotated[str, Field(max_length=10_000)]
    ending: Annotated[str, Field(max_length=2000)]  # in words that follow "it"; empty while it runs
    changes: list[Change]


class CommandOrder(TypedDict):
    """Says that a command should go on running."""

    key: CallKey
    host: str  # the name of the worker or runner that started it
    in_background: bool
    message_waits: bool  # the user has written to its agent since


def process_id_of(key: str) -> str:
    """The short name by which agents know the process that the call with this key starts."""
    return "p" + hashlib.blake2b(key.encode(), digest_size=4).hexdigest()


def outcome(
    text: str,
    *,
    failed: bool = False,
    seen: dict[str, str] | None = None,
    changes: list[Change] | None = None,
) -> Outcome:
    return {"text": text, "failed": failed, "changes": changes or [], "seen": seen or {}}
