"""What surrounds the conversation: the tabs, the running subagents and the notices."""

import shlex
from datetime import datetime
from functools import cached_property
from typing import Any

from django.conf import settings
from django.db.models import Count, F, Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext

from sessions_app.actions.planned_work import has_plan_to_carry_out
from sessions_app.actions.rewound_history import is_restorable
from sessions_app.models import FileChange, Session, SessionType
from sessions_app.models.changes import Undo
from sessions_app.pages.news import headline
from sessions_app.pages.session_settings import usable_models
from sessions_app.resources import catalog
from sessions_app.workspace.types.merges import AWAITING_DECISION, Merge
from subagents_app.models import SubagentExecution
from subagents_app.workflows.progress import WorkflowProgress, progress_of

SUBAGENT_TABS = 24
SIDE_TASK_TABS = 12
IN_THE_STRIP = 5
TAB_FIELDS = ("id", "type", "title", "phase", "waiting_for", "task_number")


class Family:
    """A main session and its children, seen from one of them. Each part is queried only if it is shown."""

    def __init__(self, request: HttpRequest, session: Session) -> None:
        self.request, self.session = request, session
        self.main = session.parent or session

    @cached_property
    def tabs(self) -> list[dict[str, Any]]:
        """The newest of each kind, and the one in view."""
        children = self._present().exclude(self._in_a_workflow()).order_by("-id").values(*TAB_FIELDS)
        tabs = {
            tab["id"]: tab
            for kind, most in ((SessionType.SUBAGENT, SUBAGENT_TABS), (SessionType.SIDE_TASK, SIDE_TASK_TABS))
            for tab in children.filter(type=kind)[:most]
        }
        if self.session.parent_id:
            tabs[self.session.pk] = {name: getattr(self.session, name) for name in TAB_FIELDS}
        return [tabs[pk] for pk in sorted(tabs)]

    @cached_property
    def _children(self) -> dict[str, int]:
        working = Q(phase__in=("RUNNING", "RESUMING"), waiting_for="")
        return self._present().aggregate(
            all=Count("id", filter=~self._in_a_workflow()), working=Count("id", filter=working)
        )

    @property
    def without_a_tab(self) -> int:
        return max(0, self._children["all"] - len(self.tabs))

    @property
    def has_working_children(self) -> bool:
        return self._children["working"] > 0

    @cached_property
    def running(self) -> list[SubagentExecution]:
        running = self.session.executions.filter(ended_at=None, workflow=None).select_related("child")
        return list(running.defer("task", "result", "latest_output").order_by("id")[:IN_THE_STRIP])

    @property
    def strip(self) -> list[tuple[SubagentExecution, WorkflowProgress | None]]:
        """The running tasks, each with its progress if it is a workflow."""
        return [(task, progress_of(task.child_id) if task.is_workflow else None) for task in self.running]

    @cached_property
    def undecided_children(self) -> dict[int, int]:
        """The children whose work waits to be merged or dropped, each with its latest task."""
        latest = self.main.executions.filter(merge__isnull=False, child__task_number=F("pk"))
        rows = latest.order_by("id").values_list("child_id", "id", "merge")
        return {child: task for child, task, merge in rows if merge["state"] in AWAITING_DECISION}

    @cached_property
    def undecided(self) -> list[SubagentExecution]:
        """As many of those tasks as the strip has room for."""
        shown = list(self.undecided_children.values())[: IN_THE_STRIP - len(self.running)]
        tasks = self.session.executions.filter(pk__in=shown).only("parent", "child", "title", "merge")
        return list(tasks.order_by("id"))

    @property
    def more_in_strip(self) -> int:
        undecided = 0 if self.session.parent_id else len(self.undecided_children)
        return max(0, self.session.running_children + undecided - IN_THE_STRIP)

    @cached_property
    def merge(self) -> Merge | None:
        """What became of the work of the subagent in view."""
        return (
            self.session.tasks.order_by("id").values_list("merge", flat=True).last()
            if self.session.copy
            else None
        )

    def _present(self) -> QuerySet[Session]:
        """The children that no rewind has taken out."""
        return self.main.children.filter(rewound_by=None)

    def _in_a_workflow(self) -> Q:
        """A workflow has one tab for all its agents."""
        return Q(id__in=self.main.executions.filter(workflow__isnull=False).values("child_id"))

    @cached_property
    def changed_files(self) -> int:
        return FileChange.objects.of_family(self.session).order_by().values("path").distinct().count()

    @cached_property
    def role(self) -> str:
        return self.session.tasks.values_list("agent_type", flat=True).first() or ""

    @property
    def waits_for_runner(self) -> bool:
        session = self.session
        if session.execution_mode != "LOCAL" or not session.is_active:
            return False
        stuck = session.executions.filter(ended_at=None, child__waiting_for="runner")
        return session.waiting_for == "runner" or stuck.exists()

    @property
    def connect_command(self) -> str:
        url = settings.PUBLIC_URL or self.request.build_absolute_uri("/").rstrip("/")
        unconfined = ["--allow-full"] if self.session.permission_level == "FULL" else []
        served = "." if self.has_relative_workspace else self.session.workspace
        return shlex.join(["retinue", "connect", url, "--workspace", served, *unconfined])

    @property
    def has_relative_workspace(self) -> bool:
        """Whether the path is taken from the folder that the runner serves."""
        return not self.session.workspace.startswith(("/", "~"))

    @cached_property
    def has_lost_model(self) -> bool:
        return not self.session.is_active and not catalog.is_configured(self.session.model)

    @cached_property
    def other_models(self) -> list[str]:
        return [model for model in usable_models() if model != self.session.model]

    @property
    def has_plan(self) -> bool:
        return has_plan_to_carry_out(self.session)

    @property
    def is_rewound(self) -> bool:
        """Whether a redo would take back a rewind."""
        if self.session.is_active or self.session.type == SessionType.SUBAGENT:
            return False
        latest = Undo.objects.of_family(self.session).last()
        return bool(latest and latest.rewind and is_restorable(latest.rewind))

    @property
    def tab_title(self) -> str:
        name = self.session.title or gettext("Untitled")
        return " · ".join(filter(None, (headline(self.session), name)))

    @property
    def next_attempt(self) -> datetime | None:
        return datetime.fromisoformat(self.session.retrying["at"]) if self.session.retrying else None

    @property
    def larger_budget(self) -> int:
        """What to offer a session that has used its own up, or 0."""
        used = self.session.total_prompt_tokens + self.session.total_completion_tokens
        return 2 * used if used >= (self.session.token_budget or used + 1) else 0
