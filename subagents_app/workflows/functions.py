"""The functions that a script can await, and the reading of their arguments."""

from typing import Any

from pydantic import Field

from sessions_app.common.errors import ToolError
from sessions_app.common.strings import Json
from sessions_app.tooling.arguments import Arguments, validate
from subagents_app.tools.shared_arguments import Id, NewChild, Schema, TaskText

LONGEST_SLEEP = 30 * 24 * 3600


class AgentCall(NewChild):
    agent_type: str = "default"
    stage: str = Field("", max_length=100)


class FollowupCall(Arguments):
    child_session_id: Id
    task: TaskText
    result_schema: Schema = ""
    stage: str = Field("", max_length=100)


class MergeCall(Arguments):
    task_id: Id


class ShellCall(Arguments):
    command: str = Field(min_length=1)
    workdir: str = ""
    timeout_seconds: float = Field(600, gt=0, le=86_400)


class SleepCall(Arguments):
    delay: float = Field(ge=0, le=LONGEST_SLEEP)


# Each with the names of the arguments that may be given by position.
FUNCTIONS: dict[str, tuple[type[Arguments], tuple[str, ...]]] = {
    "agent": (AgentCall, ("task", "agent_type")),
    "followup": (FollowupCall, ("child_session_id", "task", "result_schema")),
    "merge": (MergeCall, ("task_id",)),
    "shell": (ShellCall, ("command",)),
    "sleep": (SleepCall, ("delay",)),
}


def read_call(function: str, positional: tuple[Any, ...], keywords: Json) -> Json:
    """Return a call's arguments by name, less those left at their defaults, or raise TypeError."""
    shape, names = FUNCTIONS[function]
    given = dict(zip(names, positional, strict=False))
    if len(positional) > len(names) or given.keys() & keywords.keys():
        raise TypeError(
            f"{function}() takes {', '.join(names)} by position, once each, and the rest by name."
        )
    try:
        return validate(function, shape, given | keywords).model_dump(exclude_defaults=True)
    except ToolError as error:
        raise TypeError(str(error)) from None
