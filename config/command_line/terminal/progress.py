"""Progress, on stderr: plain lines, and in a terminal a live line for each subagent too."""

import sys
from collections.abc import Iterator
from datetime import datetime

import orjson
from django.utils import timezone

from sessions_app.agent.registry import built_in_tools
from sessions_app.common.strings import counted
from sessions_app.common.terminal_text import one_line
from sessions_app.models import Message, Session
from subagents_app.models import SubagentExecution

from .task_state import Snapshot


def elapsed(start: datetime, end: datetime | None = None) -> str:
    minutes, seconds = divmod(max(0, int(((end or timezone.now()) - start).total_seconds())), 60)
    return f"{minutes}:{seconds:02}"


class Progress:
    def __init__(self) -> None:
        self._statuses: dict[int, str] = {}
        self._warnings = 0
        self._retrying: object = None

    def say(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    def show(self, snapshot: Snapshot) -> None:
        for line in self._news(snapshot):
            self.say(line)

    def clear(self) -> None:
        """Leave the terminal to a question or the answer."""

    def finish(self, session: Session) -> None:
        tokens = counted(session.total_prompt_tokens + session.total_completion_tokens, "token")
        cost = f", ${session.total_cost:.4f}" if session.total_cost else ""
        cause = f": {one_line(session.error, 2000)}" if session.error else "."
        took = elapsed(session.created_at)
        self.say(f"Session {session.pk} {session.phase.lower()} after {took} ({tokens}{cost}){cause}")

    def _news(self, snapshot: Snapshot) -> Iterator[str]:
        session = snapshot.session
        for warning in session.warnings[self._warnings :]:
            yield f"Warning: {one_line(warning, 500)}"
        if session.retrying and session.retrying != self._retrying:
            yield f"The model failed, and will be tried again: {one_line(session.retrying['error'])}"
        self._warnings, self._retrying = len(session.warnings), session.retrying
        for reply in snapshot.replies:
            yield from _steps(reply)
        for execution in snapshot.executions:
            if self._statuses.get(execution.pk) != execution.status:
                self._statuses[execution.pk] = execution.status
                yield from self._changed(execution)

    def _changed(self, execution: SubagentExecution) -> Iterator[str]:
        calls = counted(execution.total_tool_calls, "tool call")
        took = elapsed(execution.created_at, execution.ended_at)
        yield f"[#{execution.pk} {one_line(execution.title)}] {execution.status.lower()}, {calls}, {took}"


def _steps(reply: Message) -> Iterator[str]:
    if reply.tool_calls and reply.content.strip():
        yield one_line(reply.content, 500)
    for call in reply.tool_calls:
        try:
            arguments = dict(orjson.loads(call["arguments"]))
        except (ValueError, TypeError):  # the model is told of its mistake
            arguments = {}
        tool = built_in_tools().get(call["name"])
        detail = arguments.get("title") or (arguments.get(tool.label.subject) if tool else "") or ""
        yield one_line(f"> {call['name']} {detail}", 100)
