"""A tool call as the conversation shows it: one line, and a body that is loaded when it is opened."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson
from django.utils.translation import gettext

from sessions_app.agent.registry import built_in_tools
from sessions_app.common.strings import Json
from sessions_app.common.titles import clean_title
from sessions_app.llm.types import ToolCall
from sessions_app.models import Message, Role, Session
from sessions_app.tooling.labels import Label
from sessions_app.workspace.types.merges import AWAITING_DECISION
from subagents_app.models import Status, SubagentExecution

SUMMARY_LENGTH = 160


@dataclass
class Step:
    reply: Message
    index: int
    outcome: Json | None = None  # the result's metadata, once there is one
    execution: SubagentExecution | None = None

    @property
    def call(self) -> ToolCall:
        return self.reply.tool_calls[self.index]

    @property
    def key(self) -> str:
        return f"{self.reply.pk}-{self.index}"

    @cached_property
    def arguments(self) -> Json:
        return json_object(self.call["arguments"])

    @cached_property
    def label(self) -> Label | None:
        """None for an MCP server's tool, or one that the model made up."""
        tool = built_in_tools().get(self.call["name"])
        return tool.label if tool else None

    @property
    def verb(self) -> str:
        return gettext(self.label.verb) if self.label else self.call["name"][:SUMMARY_LENGTH]

    @property
    def icon(self) -> str:
        return self.label.icon if self.label else "plug"

    @property
    def subject(self) -> str:
        value = self.arguments.get(self.label.subject) if self.label else self.arguments
        return clean_title(as_text(value or "")[: 4 * SUMMARY_LENGTH], SUMMARY_LENGTH)

    @property
    def task_state(self) -> tuple[str, str]:
        return state_of_task(self.execution) if self.execution else ("", "")

    @property
    def stage(self) -> str:
        """Changes whenever the step's look does. Empty once it never will again."""
        is_running = self.execution and self.execution.is_running
        status = "".join(self.task_state) if is_running else ""
        if self.execution and (merge := self.execution.merge) and merge["state"] in AWAITING_DECISION:
            status += merge["state"]
        return status + ("-open" if self.outcome is None else "")


def state_of_task(task: SubagentExecution) -> tuple[str, str]:
    """A task's phase and what it waits for. While it runs, only its child knows what holds it up."""
    return (task.child.phase, task.child.waiting_for) if task.status == Status.RUNNING else (task.status, "")


def look_up(session: Session, steps: Iterable[Step]) -> None:
    """Give the steps their outcomes and executions, in two queries."""
    by_call = {(step.reply.round, step.call["id"]): step for step in steps}
    if not by_call:
        return
    rounds, call_ids = (set(column) for column in zip(*by_call, strict=True))
    first = min(step.reply.seq or 0 for step in by_call.values())
    results = session.messages.filter(
        seq__gt=first, role=Role.TOOL, round__in=rounds, tool_call_id__in=call_ids
    )
    for number, call_id, metadata in results.values_list("round", "tool_call_id", "metadata"):
        if step := by_call.get((number, call_id)):
            step.outcome = metadata
    started = session.executions.filter(parent_round__in=rounds, tool_call_id__in=call_ids)
    shown = ("parent", "parent_round", "tool_call_id", "title", "agent_type", "status", "merge")
    for execution in started.select_related("child").only(*shown, "child__phase", "child__waiting_for"):
        if step := by_call.get((execution.parent_round, execution.tool_call_id)):
            step.execution = execution


def json_object(text: str) -> Json:
    """A model's arguments, like a tool's result, may be any text at all."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return {}
    return value if isinstance(value, dict) else {}


def as_text(value: Any) -> str:
    try:
        return value if isinstance(value, str) else orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
    except orjson.JSONEncodeError:  # orjson reads deeper nesting than it writes
        return "…"
