from datetime import datetime

from pydantic import Field

from sessions_app.api.schemas import In, Out
from sessions_app.workspace.types.merges import Merge, MergeState

from .models import Delivery, Invocation, Status


class ExecutionOut(Out):
    task_id: int = Field(validation_alias="id")
    child_session_id: int = Field(validation_alias="child_id")
    title: str
    agent_type: str
    task: str
    invocation_type: Invocation
    status: Status
    delivery_status: Delivery
    stage: str
    merge: Merge | None = Field(description="What became of the work in its private copy; null with none.")
    total_rounds: int
    total_tool_calls: int
    total_prompt_tokens: int
    total_completion_tokens: int
    total_cached_tokens: int
    total_cost: float | None = Field(description="In US dollars; null if a price is unknown.")
    current_tool: str
    created_at: datetime
    ended_at: datetime | None


class MergeIn(In):
    markers: bool = Field(
        default=False, description="Merge even what conflicts, and leave git's markers in the files."
    )
    check: bool | None = Field(
        default=None,
        description="False merges without the subagent's check. True approves it, if commands need approval.",
    )


class MergeOut(Out):
    state: MergeState
    branch: str | None
    conflicts: list[str]
    notes: list[str]
