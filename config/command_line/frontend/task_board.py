"""The tasks of one session that a front end shows. A workflow is one task, however many agents it has."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from django.db.models import QuerySet

from sessions_app.common.strings import Json
from sessions_app.models import Message, Role
from subagents_app.models import SubagentExecution
from subagents_app.workflows.progress import WorkflowProgress, progress_of

LONG_TEXTS = ("task", "result", "latest_output")
RECHECK_SECONDS = 3  # news of a child's status is lost while Redis is away
COUNT_SECONDS = 1  # counting a workflow's agents reads all their rows


@dataclass
class ShownTask:
    execution: SubagentExecution
    workflow: WorkflowProgress | None = None
    isolated: list[SubagentExecution] = field(default_factory=list)  # an ended workflow's agents with copies


@dataclass
class TaskNews:
    running: list[ShownTask] = field(default_factory=list)
    changed: list[ShownTask] = field(default_factory=list)  # in status or in merge
    log: list[tuple[ShownTask, str]] = field(default_factory=list)  # workflows' new lines


class TaskBoard:
    """Reads a task's row again only when a frame names it."""

    def __init__(self, session_id: int) -> None:
        self._session_id = session_id
        self._running: dict[int, ShownTask] = {}
        self._by_child: dict[int, int] = {}
        self._stale: set[int] = set()
        self._reported: dict[int, object] = {}
        self._logged: dict[int, int] = {}  # the last `seq` read, by workflow
        self._rechecked_at = self._counted_at = time.monotonic()

    def start(self) -> None:
        """Find the tasks that were running before it was followed."""
        self._stale.update(self._rows().filter(ended_at=None).values_list("id", flat=True))

    def notice(self, frames: Iterable[Json]) -> None:
        for frame in frames:
            data = frame["data"]
            if frame["sessionId"] == self._session_id:
                task_id = data.get("taskId") or data.get("workflowId")
            else:
                task_id = self._by_child.get(frame["sessionId"])
            if task_id:
                self._stale.add(task_id)

    def read(self, *, everything: bool) -> TaskNews:
        now, news = time.monotonic(), TaskNews()
        if everything or now > self._rechecked_at + RECHECK_SECONDS:
            self._rechecked_at = now
            self._stale.update(self._running)
        if counts_are_due := now > self._counted_at + COUNT_SECONDS:
            self._counted_at = now
            self._stale.update(pk for pk, task in self._running.items() if task.workflow)
        rows = self._rows().in_bulk(self._stale)
        self._stale.clear()
        for pk, execution in sorted(rows.items()):
            task = self._running.pop(pk, None) or ShownTask(execution)
            task.execution, self._by_child[execution.child_id] = execution, pk
            if execution.is_workflow:
                if counts_are_due or not task.workflow or not execution.is_running:
                    self._count(task)
                news.log += [(task, line) for line in self._new_log(execution)]
            if execution.is_running:
                self._running[pk] = task
            state = execution.status, None if execution.is_running else execution.merge
            if self._reported.get(pk) != state:
                self._reported[pk] = state
                news.changed.append(task)
        news.running = [task for _, task in sorted(self._running.items())]
        return news

    def _rows(self) -> QuerySet[SubagentExecution]:
        return SubagentExecution.objects.filter(parent_id=self._session_id, workflow=None).defer(*LONG_TEXTS)

    def _count(self, task: ShownTask) -> None:
        task.workflow = progress_of(task.execution.child_id)
        if not task.execution.is_running:
            agents = SubagentExecution.objects.filter(workflow_id=task.execution.child_id).exclude(merge=None)
            task.isolated = list(agents.only("title", "merge").order_by("id"))

    def _new_log(self, workflow: SubagentExecution) -> list[str]:
        after = self._logged.get(workflow.pk, 0)
        messages = Message.objects.filter(session_id=workflow.child_id, role=Role.ASSISTANT, seq__gt=after)
        rows = list(messages.order_by("seq").values_list("seq", "content"))
        self._logged[workflow.pk] = (rows and rows[-1][0]) or after
        return [line for _, content in rows for line in content.splitlines()]
