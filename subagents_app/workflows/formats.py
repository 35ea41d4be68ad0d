"""What goes into a turn of a script and comes out of it. `StepAnswer` and a step's arguments are stored."""

from datetime import datetime
from typing import Any, NamedTuple, TypedDict

from sessions_app.common.strings import Json


class StepAnswer(TypedDict, total=False):
    """Has one of the two."""

    value: Any
    error: str  # raised in the script as a RuntimeError


class ScriptCall(NamedTuple):
    """A call that the script has made."""

    call_id: int
    function: str
    arguments: Json
    line: int


class Program(NamedTuple):
    script: str
    args: Any
    most_agents: int | None
    started_at: (
        datetime  # its clock stands still and its random numbers are seeded, so that it can be replayed
    )


class Paused(NamedTuple):
    """A script that waits."""

    snapshot: bytes
    steps_asked: int
    agents_asked: int


class TurnResult(NamedTuple):
    """What a script did until it had to wait, or ended. Exactly one of the last three is set."""

    requests: list[ScriptCall]
    log: list[str]
    paused: Paused | None = None
    result: str | None = None  # JSON
    error: str | None = None
