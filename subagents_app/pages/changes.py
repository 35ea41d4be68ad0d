"""The files that a session and its subagents have changed, a page at a time."""

from dataclasses import dataclass, field
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, Max, Min, Q, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from sessions_app.models import FileChange, Session
from sessions_app.pages.common import number, own_session, plain_text, signed_in, user_of

FILES_A_PAGE = 50
AUTHORS_NAMED = 3
DIFFS_A_FILE = 10


@dataclass
class ChangedFile:
    path: str
    added: int
    deleted: int
    author_count: int
    uncertain_count: int
    unmerged_count: int  # changes that are not in the workspace
    first: int  # the ids of its first and last change
    last: int
    kind: str = FileChange.Type.MODIFIED
    authors: list[dict[str, Any]] = field(default_factory=list)

    @property
    def unnamed(self) -> int:
        return self.author_count - len(self.authors)


def changed_files(session: Session, page_number: int) -> dict[str, Any]:
    changes = FileChange.objects.of_family(session)
    sums = {"added": Sum("lines_added"), "deleted": Sum("lines_deleted")}
    by_path = changes.values("path").annotate(
        author_count=Count("id"),
        uncertain_count=Count("id", filter=Q(uncertain=True)),
        unmerged_count=Count("id", filter=Q(unmerged=True)),
        first=Min("id"),
        last=Max("id"),
        **sums,
    )
    page = Paginator(by_path.order_by("path"), FILES_A_PAGE).get_page(page_number)
    files = {row["path"]: ChangedFile(**row) for row in page}
    for change in changes.filter(path__in=files).values("id", "path", "type", "session", "session__title"):
        file = files[change["path"]]
        if change["type"] == "CREATED" or (change["type"] == "DELETED" and change["id"] == file.last):
            file.kind = change["type"]
        if len(file.authors) < AUTHORS_NAMED:
            file.authors.append({"id": change["session"], "title": change["session__title"]})
    return {"page": page, "files": list(files.values()), "totals": changes.aggregate(**sums)}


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
def whole_diff(request: HttpRequest, change_id: int) -> HttpResponse:
    return plain_text(get_object_or_404(FileChange, pk=change_id, session__user=user_of(request)).diff)
