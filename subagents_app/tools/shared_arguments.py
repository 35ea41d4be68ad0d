"""The arguments that several subagent tools take. Descriptions are what the model reads."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from sessions_app.common.strings import storable, to_json
from sessions_app.tooling.arguments import Arguments

Id = Annotated[int, Field(ge=0, lt=2**63)]
TaskText = Annotated[str, Field(pattern=r"\S"), AfterValidator(storable)]
Isolation = Annotated[Literal["worktree", "none"] | None, BeforeValidator(lambda given: given or None)]


def _schema_text(given: object) -> object:
    return to_json(given) if isinstance(given, dict) else given


# Models send an object, or that object as a string. It is kept as text.
Schema = Annotated[
    str, BeforeValidator(_schema_text), Field(max_length=50_000), WithJsonSchema({"type": "object"})
]


class NewChild(Arguments):
    agent_type: str = Field(description="A role.")
    task: TaskText = Field(description="All that it will know: goal, paths, constraints, what to report.")
    title: str = Field("", description="2 to 5 distinct words, for the user.")
    isolation: Isolation = Field(None, description="worktree: it works in a private copy, merged at its end.")
    hold: bool = Field(False, description="With worktree: merge only on merge_subagent.")
    check: str = Field("", max_length=10_000, description="A command that must pass before it may finish.")
    result_schema: Schema = Field("", description="JSON Schema for its result.")
    context: Literal["none", "fork"] = Field("none", description="fork: it starts from your history.")
    model: str = Field("", max_length=200)
    effort: str = Field("", pattern=r"^[A-Za-z0-9_-]{0,40}$")
