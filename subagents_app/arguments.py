"""The arguments of the subagent tools. Docstrings and descriptions are what the model reads."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from sessions_app.common.strings import storable
from sessions_app.workspace.tools.arguments import Arguments

Id = Annotated[int, Field(ge=0, lt=2**63)]
Task = Annotated[str, Field(pattern=r"\S"), AfterValidator(storable)]
AGENT_TYPE = "One of the roles that your instructions list."
TASK = "All that it will know: the goal, paths, constraints, what you have found, and what to report back."


class Spawn(Arguments):
    """Start a subagent in the background and return at once. Its result is delivered to you when it ends:
    never poll for it. To start several, make all the calls in one reply."""

    agent_type: str = Field(description=AGENT_TYPE)
    task: Task = Field(description=TASK)
    title: str = Field("", description="2 to 5 words that tell it from the others. The user sees this.")
    isolation: Annotated[Literal["worktree", "none"] | None, BeforeValidator(lambda given: given or None)] = (
        Field(
            None,
            description="worktree: it works on a private copy of the git workspace, merged at its end.",
        )
    )


class Check(Arguments):
    """See one subagent's progress now, or with no task_id, all of them. Use it when the user asks or you
    must decide whether to steer or cancel, not to wait."""

    task_id: Id | None = None
    offset: int | None = Field(None, ge=0, description="Read an ended subagent's result from this character.")


class Cancel(Arguments):
    """Stop a subagent whose work is no longer needed. It will not report, and its file changes stay."""

    task_id: Id


class Wait(Arguments):
    """Pause until subagents end, and get their results. Use it when your next step needs them. A message from
    the user ends the wait early."""

    task_ids: list[Id] | None = Field(None, max_length=10_000, description="Default: all not yet reported.")
    mode: Literal["all", "any"] = Field("all", description="Default: all.")
    timeout_seconds: float | None = Field(None, ge=0, description="Default: none. They run on after it.")


class FollowUp(Arguments):
    """Send text to a subagent and return at once. A running one reads it before its next step. One that has
    ended goes on in the background, with all that it knew, under a new task_id."""

    child_session_id: Id
    task: Task = Field(description="The correction, or the next task.")


class Delegate(Arguments):
    """Run a subagent and wait here for its result. Use it when you can do nothing until you have that.
    Several in one reply run side by side."""

    agent_type: str = Field(description=AGENT_TYPE)
    task: Task = Field(description=TASK)


class DelegateFollowUp(Arguments):
    """Give a subagent that has ended a further task, and wait here for its result."""

    child_session_id: Id
    task: Task = Field(description="The next task. It remembers its earlier work.")
