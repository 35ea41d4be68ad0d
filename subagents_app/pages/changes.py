"""The files that a session and its subagents have changed, a page at a time, and what an undo would touch."""

from dataclasses import dataclass
from typing import Any

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from sessions_app.actions import changes as actions
from sessions_app.common.errors import Conflict, NotFound
from sessions_app.models import FileChange, Session
from sessions_app.models.changes import NetChange, Undo, net_changes_of
from sessions_app.pages.common import number, own_session, plain_text, signed_in, user_of

FILES_A_PAGE = 50
AUTHORS_NAMED = 3
DIFFS_A_FILE = 10
PATHS_PREVIEWED = 200


@dataclass
class ShownChange:
    net: NetChange
    changes: list[dict[str, Any]]  # a row for each author, oldest first

    @property
    def authors(self) -> list[dict[str, Any]]:
        return self.changes[:AUTHORS_NAMED]

    @property
    def unnamed(self) -> int:
        return len(self.changes[AUTHORS_NAMED:])

    @property
    def is_uncertain(self) -> bool:
        return any(change["uncertain"] for change in self.changes)

    @property
    def unmerged_count(self) -> int:
        return sum(change["unmerged"] for change in self.changes)

    @property
    def details(self) -> set[str]:
        return {change["detail"] for change in self.changes}

    @property
    def version(self) -> str:
        """Changes whenever the file's diffs do, so that an open one is loaded again."""
        return f"{self.changes[0]['id']}-{self.changes[-1]['id']}-{len(self.changes)}-{self.unmerged_count}"


def changed_files(session: Session, page_number: int) -> dict[str, Any]:
    nets = net_changes_of(session)
    page = Paginator(nets, FILES_A_PAGE).get_page(page_number)
    files = {net.path: ShownChange(net, []) for net in page}
    columns = (
        "id",
        "path",
        "uncertain",
        "unmerged",
        "detail",
        "session",
        "session__title",
        "session__task_number",
    )
    for change in FileChange.objects.of_family(session).filter(path__in=files).values(*columns):
        files[change["path"]].changes.append(change)
    return {
        "page": page,
        "files": [file for file in files.values() if file.changes],
        "totals": {"added": sum(net.added for net in nets), "deleted": sum(net.deleted for net in nets)},
        "can_redo": Undo.objects.of_family(session).exists(),
    }


def changes_to(session: Session, path: str) -> QuerySet[FileChange]:
    return FileChange.objects.of_family(session).filter(path=path).select_related("session")


@signed_in
def file_diffs(request: HttpRequest, session_id: int) -> HttpResponse:
    session = own_session(request, session_id)
    start, path = number(request, "from"), request.GET.get("path", "")
    changes = list(changes_to(session, path)[start : start + DIFFS_A_FILE + 1])
    more = start + DIFFS_A_FILE if len(changes) > DIFFS_A_FILE else 0
    context = {"session": session, "changes": changes[:DIFFS_A_FILE], "path": path, "more": more}
    return render(request, "session/file_diffs.html", context)


@signed_in
def undo_preview(request: HttpRequest, session_id: int) -> HttpResponse:
    """Show what an undo or a rewind would touch and keep, or why it would be refused."""
    session, path = own_session(request, session_id), request.GET.get("path")
    rewind_to = number(request, "rewind_to")
    rows = FileChange.objects.of_family(session) if path is None else changes_to(session, path)
    context: dict[str, Any] = {"include_uncertain": "include_uncertain" in request.GET}
    context["has_uncertain"] = rows.filter(uncertain=True, unmerged=False).exists()
    how = {"include_uncertain": context["include_uncertain"], "dry_run": True}
    try:
        touched = (
            actions.rewind(session, rewind_to, **how) if rewind_to else actions.undo(session, path, **how)
        )
    except (Conflict, NotFound) as error:
        return render(request, "session/undo_preview.html", context | {"refusal": str(error)})
    context |= {"touched": touched, "limit": f":{PATHS_PREVIEWED}"}
    context["unlisted"] = len(touched["paths"][PATHS_PREVIEWED:])
    return render(request, "session/undo_preview.html", context)


@signed_in
def whole_diff(request: HttpRequest, change_id: int) -> HttpResponse:
    return plain_text(get_object_or_404(FileChange, pk=change_id, session__user=user_of(request)).diff)
