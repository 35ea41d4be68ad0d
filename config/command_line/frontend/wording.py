"""Descriptions of calls, tasks and events. All but `result_text` are safe to print in a terminal."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

import orjson
from django.utils import timezone

from sessions_app.agent.registry import built_in_tools
from sessions_app.common.strings import Json, counted
from sessions_app.common.terminal_text import inert, one_line
from sessions_app.llm.types import ToolCall
from sessions_app.models import Approval, Session
from sessions_app.workspace.types.merges import AWAITING_DECISION, Merge
from subagents_app.models import SubagentExecution
from subagents_app.workflows.progress import WorkflowProgress

from .task_board import ShownTask, TaskNews

MOST_LISTED = 10


def elapsed(start: datetime, end: datetime | None = None) -> str:
    minutes, seconds = divmod(max(0, int(((end or timezone.now()) - start).total_seconds())), 60)
    return f"{minutes}:{seconds:02}"


def listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(one_line, names[:MOST_LISTED])) + more


def spending(session: Session) -> str:
    tokens = counted(session.total_prompt_tokens + session.total_completion_tokens, "token")
    return f"{tokens}, ${session.total_cost:.4f}" if session.total_cost else tokens


def arguments_of(call: ToolCall) -> Json:
    try:
        arguments = orjson.loads(call["arguments"])
    except ValueError:  # the model is told of its mistake
        return {}
    return arguments if isinstance(arguments, dict) else {}


def subject_of(name: str, arguments: Json) -> str:
    """The argument that says most about a call."""
    tool = built_in_tools().get(name)
    return one_line(str(arguments.get("title") or (tool and arguments.get(tool.label.subject)) or ""), 100)


def call_line(call: ToolCall) -> str:
    return f"> {one_line(call['name'], 80)} {subject_of(call['name'], arguments_of(call))}".rstrip()


def result_text(message: Json) -> str:
    """The text of a call's result, from its frame. That of a failure is stored as JSON, for the model."""
    if message["metadata"].get("failed") and not message.get("truncated"):
        return orjson.loads(message["content"])["error"]
    return message["content"]


def call_details(approval: Approval) -> str:
    """All that a person is asked to approve, on many lines."""
    return inert(approval.preview or json.dumps(approval.arguments, ensure_ascii=False, indent=2)).rstrip()


def notice_for(frame: Json) -> str | None:
    """What a person should be told of a frame of the session itself, if it is no message."""
    data = frame["data"]
    if frame["type"] == "session_warning":
        return f"Warning: {one_line(data['text'], 500)}"
    if frame["type"] == "session_status" and data["waitingFor"] == "provider" and data["retrying"]:
        return f"The model failed, and will be tried again: {one_line(data['retrying']['error'])}"
    if frame["type"] == "session_status" and data["waitingFor"] == "runner":
        return "It is waiting for `retinue connect` on the computer that has its files."
    if frame["type"] == "history_compacted":
        return "The earlier conversation was summarised to make room."
    return None


def task_name(execution: SubagentExecution) -> str:
    return f"#{execution.pk} {one_line(execution.title)}"


def task_progress(task: ShownTask) -> str:
    if task.workflow:
        return _stage_counts(task.workflow)
    return counted(task.execution.total_tool_calls, "tool call")


def task_lines(task: ShownTask) -> Iterator[str]:
    """Say how a task stands, and what became of the work in private copies."""
    execution = task.execution
    took = elapsed(execution.created_at, execution.ended_at)
    line = f"[{task_name(execution)}] {execution.status.lower()}, {task_progress(task)}, {took}"
    yield f"{line}; {_merge_text(execution.merge)}" if execution.merge and not execution.is_running else line
    merges = [(agent, agent.merge) for agent in task.isolated if agent.merge]
    if merges:
        states = Counter(merge["state"].lower() for _, merge in merges)
        yield "  Its agents' private copies: " + ", ".join(f"{n:,} {state}" for state, n in states.items())
    unmerged = [(agent, merge) for agent, merge in merges if merge["state"] in AWAITING_DECISION]
    yield from (f"  [{task_name(agent)}] {_merge_text(merge)}" for agent, merge in unmerged[:MOST_LISTED])


def log_lines(tasks: TaskNews) -> list[str]:
    return [f"[{task_name(task.execution)}] {one_line(line, 500)}" for task, line in tasks.log]


def _merge_text(merge: Merge) -> str:
    state = {
        "PENDING": "its work is being put aside",
        "MERGED": "merged",
        "UNCHANGED": "nothing to merge",
        "HELD": "held, not merged",
        "CONFLICT": f"not merged: conflict in {listed(merge['conflicts'])}",
        "DROPPED": "dropped",
        "SHELVED": "shelved, not merged",
    }[merge["state"]]
    return f"{state} (branch {one_line(merge['branch'])})" if merge["branch"] else state


def _stage_counts(progress: WorkflowProgress) -> str:
    stages = [
        f"{one_line(stage, 40) or 'agents'}: "
        + ", ".join(f"{count:,} {status.lower()}" for status, count in sorted(counts.items()))
        for stage, counts in list(progress.stages.items())[-MOST_LISTED:]
    ]
    return "; ".join(stages) or "no agents"
