from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field

from sessions_app.agent.tool_use import Answer, NotYet, ToolUse, one_by_one
from sessions_app.models import Session
from sessions_app.models.formats import OpenCall
from sessions_app.store.tx import Tx
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_main_agents
from subagents_app import reports
from subagents_app.actions.delivery import set_awaited
from subagents_app.actions.executions import Executions

from .shared_arguments import Id

LONGEST_TIMEOUT = timedelta(days=365)


class WaitSubagents(Arguments):
    """Pause until subagents end, and get their results. Use it when your next step needs them. A message from
    the user ends the wait early."""

    task_ids: list[Id] | None = Field(None, max_length=10_000, description="Default: all not yet reported.")
    mode: Literal["all", "any"] = Field("all", description="Default: all.")
    timeout_seconds: float | None = Field(None, ge=0, description="Default: none. They run on after it.")


def wait(tx: Tx, parent: Session, call: ToolUse[WaitSubagents]) -> Answer:
    asked, executions = call.arguments, tx.part(Executions)
    if asked.task_ids:
        watched = executions.named(parent, asked.task_ids, ("result",))
    else:
        watched = executions.of(parent, "background AND (ended_at IS NULL OR unread)", ("result",))
    running = [execution for execution in watched if execution.is_running and execution.background]
    deadline = _deadline(tx, parent.open_calls[call.id], asked.timeout_seconds)
    waits = (
        bool(running)
        and not (asked.mode == "any" and any(execution.unread for execution in watched))
        and not parent.unread_messages
        and not (deadline and deadline <= tx.now)
    )
    for execution in running:
        set_awaited(parent, execution, asked.mode if waits else "")
    return NotYet() if waits else {"background_subagents": reports.read_results(tx, parent, watched)}


def _deadline(tx: Tx, progress: OpenCall, seconds: float | None) -> datetime | None:
    if seconds is None:
        return None
    timeout = timedelta(seconds=min(seconds, LONGEST_TIMEOUT.total_seconds()))
    return datetime.fromisoformat(progress.setdefault("deadline", (tx.now + timeout).isoformat()))


TOOL = Tool(
    name="wait_subagents",
    arguments=WaitSubagents,
    kind=Kind.STATE,
    offered=to_main_agents,
    approval=approval.never,
    label=Label(gettext_noop("Wait for subagents"), "clock", "task_ids"),
    handler=one_by_one(wait),
    holds_results=True,
)
