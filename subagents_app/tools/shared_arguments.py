"""The arguments that several subagent tools take. Descriptions are what the model reads."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from sessions_app.common.strings import storable
from sessions_app.tooling.arguments import Arguments

Id = Annotated[int, Field(ge=0, lt=2**63)]
TaskText = Annotated[str, Field(pattern=r"\S"), AfterValidator(storable)]
Isolation = Annotated[Literal["worktree", "none"] | None, BeforeValidator(lambda given: given or None)]


class NewChild(Arguments):
    agent_type: str = Field(description="One of the roles that your instructions list.")
    task: TaskText = Field(
        description="All that it will know: the goal, paths, constraints, your findings, and what to report."
    )
    title: str = Field("", description="2 to 5 words that tell it from the others. The user sees this.")
    isolation: Isolation = Field(
        None, description="worktree: it works on a private copy of the git workspace, merged at its end."
    )
