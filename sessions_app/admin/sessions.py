"""The list of sessions, and each one's page."""

import contextlib
from functools import partial
from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Left, Length
from django.http import HttpRequest
from django.utils import timezone

from sessions_app.actions import requests
from sessions_app.common.errors import Conflict, NotFound
from sessions_app.common.strings import Json, counted
from sessions_app.models import ACTIVE, Approval, Mode, Phase, Session, SessionType, Wait
from sessions_app.store import counts

from . import cells
from .base import ConditionFilter, Record

RETRYABLE = (Phase.FAILED, Phase.CANCELLED)
MESSAGES_PER_PAGE = 50
SHOWN_CHARACTERS = 50_000


class WorkFilter(ConditionFilter):
    title = parameter_name = "work"
    conditions = {
        "running": ("Held by a worker", counts.held),
        "queued": ("Queued for a worker", counts.queued),
        "parked": ("Parked", counts.parked),
        "failed": ("Failed in the last 24 hours", counts.failed_lately),
    }


def with_worker_state(sessions: QuerySet[Session]) -> QuerySet[Session]:
    """Add `is_held`, which is false for a session whose worker is lost."""
    return sessions.annotate(is_held=counts.held())


def awaited(session: Any) -> str:
    """Say what keeps a session from going on, if anything. It must come from `with_worker_state`."""
    if not session.is_active:
        return ""
    if session.worker and not session.is_held:
        return "a worker, as its own is lost"
    if session.retrying:
        return f"the provider, attempt {session.retrying['attempt']}"
    causes: dict[str, str] = {
        Wait.SUBAGENTS: counted(session.awaited_children or session.running_children, "subagent"),
        Wait.APPROVAL: "an approval",
        Wait.RUNNER: "its user's runner",
        Wait.PROVIDER: "the provider",
    }
    if session.waiting_for or session.worker:
        return causes.get(session.waiting_for, "")
    if session.ready_at and session.ready_at <= timezone.now():
        return "a worker"
    if session.phase == Phase.RESUMING:
        return f"its turn, after losing {counted(session.workers_lost, 'worker')}"
    return "a call on its user's computer" if session.execution_mode == Mode.LOCAL else "a worker"


def delete_sessions(sessions: QuerySet[Session]) -> None:
    for session in sessions.exclude(type=SessionType.SUBAGENT):
        with contextlib.suppress(NotFound):  # a side task goes with its main session
            requests.delete(session)


def _retry(session: Session) -> None:
    if not session.user.is_active:
        raise Conflict(f"The user {session.user} is deactivated, so their sessions stay stopped.")
    requests.retry(session)


@admin.register(Session)
class SessionAdmin(Record):
    list_display = ("id", "name", "user", "state", "tokens", "last_activity", "held_by")
    list_display_links = ("id", "name")
    list_filter = (WorkFilter, "phase", "type", "waiting_for", "execution_mode", "user")
    list_select_related = ()
    search_fields = ("title",)
    searched_ids = ("id", "parent_id")
    search_help_text = "Title or id"
    sortable_by = ("id", "tokens", "last_activity")
    ordering = ("-id",)
    actions = ("cancel", "retry")
    record_template = "session"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Session]:
        return with_worker_state(super().get_queryset(request)).prefetch_related("user")

    @admin.display(description="Title")
    def name(self, session: Session) -> str:
        return cells.stacked(str(session), f"{session.get_type_display()}, {session.model}")

    @admin.display(description="Phase")
    def state(self, session: Session) -> str:
        cause = awaited(session)
        return cells.stacked(cells.badge(session.phase), cause and f"waits for {cause}")

    @admin.display(description="Tokens, with subagents", ordering="total_prompt_tokens")
    def tokens(self, session: Session) -> str:
        return cells.usage(session)

    @admin.display(ordering="active_at")
    def last_activity(self, session: Session) -> str:
        return cells.ago(session.active_at) if session.is_active else cells.moment(session.active_at)

    @admin.display(description="Worker")
    def held_by(self, session: Session) -> str:
        return cells.worker_link(session.worker)

    def describe(self, request: HttpRequest, session: Session) -> Json:
        facts = {
            "Phase": self.state(session),
            "Id and type": f"#{session.pk}, {session.get_type_display().lower()}",
            "User": cells.row_link(session.user),
            "Model": session.model,
            "Mode and permission": f"{session.execution_mode}, {session.permission_level}",
            "Workspace": session.workspace,
            "Rounds": f"{session.rounds:,}",
            "Tokens, with subagents": self.tokens(session),
            "Token budget": "none" if session.token_budget is None else f"{session.token_budget:,}",
            "Created": cells.moment(session.created_at),
            "Last activity": self.last_activity(session),
            "Worker": self.held_by(session),
            "Recoveries": session.recoveries,
            **self._relatives(session),
        }
        buttons = {"cancel": "Cancel session"} if session.is_active else {}
        if session.phase in RETRYABLE and session.type != SessionType.SUBAGENT:
            buttons["retry"] = "Retry"
        texts = {
            "Error": session.error,
            "The provider's last error": session.retrying and session.retrying["error"],
            "Warnings": "\n".join(session.warnings),
        }
        described = {"facts": facts, "buttons": buttons, "texts": texts, "live": session.is_active}
        return described | {"history": self._history(request, session)}

    def _relatives(self, session: Session) -> dict[str, str]:
        links = {"Parent": cells.row_link(session.parent)} if session.parent else {}
        if children := Session.objects.filter(parent=session).count():
            url = cells.list_url(Session, parent__id__exact=session.pk)
            links["Children"] = cells.link(url, counted(children, "session"))
        asked = Approval.objects.filter(session=session, needs_admin=True, state=Approval.State.OPEN)
        if approval := asked.first():
            links["Approval"] = cells.link(cells.row_url(Approval, approval.pk), "Needs an admin")
        return links

    def _history(self, request: HttpRequest, session: Session) -> Any:
        messages = (
            session.messages.shown()
            .values("role", "tool_calls", "created_at")
            .annotate(text=Left("content", SHOWN_CHARACTERS), left_out=Length("content") - SHOWN_CHARACTERS)
        )
        pages = Paginator(messages, MESSAGES_PER_PAGE)
        return pages.get_page(request.GET.get("page", pages.num_pages))

    @admin.action(description="Cancel selected sessions")
    def cancel(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        running = sessions.filter(phase__in=ACTIVE).order_by("id")
        self.apply(request, running, partial(requests.cancel, by_operator=True), "Cancelled")

    @admin.action(description="Retry selected sessions")
    def retry(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        self.apply(request, sessions.filter(phase__in=RETRYABLE), _retry, "Retried")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        allowed = admin.ModelAdmin.has_delete_permission(self, request)
        return allowed and not (obj and obj.type == SessionType.SUBAGENT)

    def get_deleted_objects(self, sessions: Any, request: HttpRequest) -> tuple[list, dict, set, list]:
        """List what a deletion removes. Django's own list would load every message."""
        chosen = {session.pk for session in sessions}
        orphaned = [
            f"{session}: a subagent is deleted with its parent"
            for session in sessions
            if session.type == SessionType.SUBAGENT and session.parent_id not in chosen
        ]
        listed = [
            f"“{session}”, with its messages, its children and any workspace that Retinue made for it"
            for session in sessions
            if session.type != SessionType.SUBAGENT
        ]
        return listed, {"sessions": len(listed)}, set(), orphaned

    def delete_model(self, request: HttpRequest, session: Session) -> None:
        self.delete_queryset(request, Session.objects.filter(pk=session.pk))

    def delete_queryset(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        # An action announces what it has committed, so it cannot run inside the admin's transaction.
        transaction.on_commit(partial(delete_sessions, sessions))
