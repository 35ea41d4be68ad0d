"""The sidebar's list of a user's sessions, and its search."""

from typing import Any

from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from sessions_app.common.strings import storable
from sessions_app.models import Approval
from sessions_app.search import finding

from .common import number, signed_in, user_of

LISTED = 40
MOST_LISTED = 2000


@signed_in
def sidebar(request: HttpRequest) -> HttpResponse:
    limit = min(number(request, "limit", LISTED), MOST_LISTED)
    words = storable(request.GET.get("q", ""))[: finding.LONGEST_QUERY].split()[: finding.MOST_WORDS]
    listed = session_list(request, number(request, "current"), " ".join(words), limit)
    return render(request, "parts/session_list.html", listed)


def session_list(request: HttpRequest, current: int, search: str = "", limit: int = LISTED) -> dict[str, Any]:
    """The sessions that match, with the most recently active first."""
    asked = Approval.objects.open().filter(root=OuterRef("pk"))
    found = finding.find(user_of(request), search).annotate(is_asking=Exists(asked))
    sessions = list(found.order_by("-active_at", "-id").only("title", "phase", "waiting_for")[: limit + 1])
    more = limit + 2 * LISTED if len(sessions) > limit and limit < MOST_LISTED else 0
    excerpts = finding.excerpts(sessions[:limit], search)
    rows = [(session, excerpts.get(session.pk)) for session in sessions[:limit]]
    return {"sessions": rows, "more": more, "current": current, "search": search}
