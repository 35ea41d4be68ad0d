"""Progress as plain lines on stderr."""

import sys
import time
from collections.abc import Iterator
from datetime import datetime

from config.command_line.frontend import wording
from config.command_line.frontend.follower import Update
from config.command_line.frontend.task_board import TaskNews
from sessions_app.common.terminal_text import one_line
from sessions_app.models import Role, Session

WORKFLOW_SECONDS = 10  # between a running workflow's lines


class Progress:
    def __init__(self, began: datetime) -> None:
        self.began = began
        self._held: list[str] | None = None
        self._counts: dict[int, str] = {}  # the last shown, by workflow
        self._counted_at = time.monotonic()

    def say(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    def show(self, update: Update) -> None:
        lines = [*_own_lines(update), *wording.log_lines(update.tasks), *self._task_lines(update.tasks)]
        if self._held is not None:
            self._held += lines
            return
        for line in lines:
            self.say(line)
        self._draw(update)

    def hold(self) -> None:
        """Leave the terminal to a question."""
        self.clear()
        self._held = []

    def release(self) -> None:
        held, self._held = self._held or [], None
        for line in held:
            self.say(line)

    def clear(self) -> None:
        """Remove what `_draw` has drawn."""

    def finish(self, session: Session) -> None:
        cause = f": {one_line(session.error, 2000)}" if session.error else "."
        took, spent = wording.elapsed(self.began), wording.spending(session)
        self.say(f"Session {session.pk} {session.phase.lower()} after {took} ({spent}){cause}")

    def _draw(self, update: Update) -> None:
        """Draw what changes in place, which plain lines cannot."""

    def _task_lines(self, tasks: TaskNews) -> Iterator[str]:
        for task in tasks.changed:
            yield from wording.task_lines(task)
        if time.monotonic() > self._counted_at + WORKFLOW_SECONDS:
            self._counted_at = time.monotonic()
            for task in tasks.running:
                if task.workflow and self._counts.get(task.execution.pk) != wording.task_progress(task):
                    self._counts[task.execution.pk] = wording.task_progress(task)
                    yield from wording.task_lines(task)


def _own_lines(update: Update) -> Iterator[str]:
    for frame in update.frames:
        data = frame["data"]
        if frame["sessionId"] != update.session.pk:
            continue
        if frame["type"] == "message_saved" and data["role"] == Role.ASSISTANT and data["toolCalls"]:
            if data["content"].strip():
                yield one_line(data["content"], 500)
            yield from map(wording.call_line, data["toolCalls"])
        elif notice := wording.notice_for(frame):
            yield notice
