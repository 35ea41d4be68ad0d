"""A session's page. A live update renders the same templates as a load, less the history it has."""

from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError

from sessions_app.common.strings import storable
from sessions_app.models import Session
from sessions_app.pages.common import LARGEST_NUMBER, number, own_session, signed_in
from sessions_app.pages.markdown import LONGEST
from sessions_app.pages.news import REWIND_FRAMES

from . import transcript
from .changes import changed_files
from .family import Family
from .timeline import timeline
from .workflow import workflow_panel

MOST_UNSETTLED = 5000
Id = Annotated[int, Field(ge=0, lt=2**63)]


class Shown(BaseModel):
    """What a page holds: the history up to `after`, and steps that may yet change, with their stages."""

    after: int = Field(default=0, ge=0, le=LARGEST_NUMBER)
    first_queued: int | None = Field(default=None, ge=1, le=LARGEST_NUMBER)  # it has no place in the log yet
    steps: list[tuple[Id, Id, str]] = Field(default=[], max_length=MOST_UNSETTLED)


@signed_in
def session_page(request: HttpRequest, session_id: int, view: str) -> HttpResponse:
    session = own_session(request, session_id)
    if view == "timeline" and session.parent_id:
        return redirect("timeline", session.parent_id)
    if request.method != "POST":
        return render(request, "session/page.html", _context(request, session, view, Shown()))
    try:
        shown = Shown.model_validate_json(request.body)
    except ValidationError:
        return HttpResponse(status=422)
    return render(request, "session/update.html", _context(request, session, view, shown))


def _context(request: HttpRequest, session: Session, view: str, shown: Shown) -> dict[str, Any]:
    family = Family(request, session)
    context = {"session": session, "main": family.main, "family": family, "view": view}
    context |= {"now": timezone.now().timestamp(), "longest_draft": LONGEST}
    if view == "changes":
        return context | changed_files(session, number(request, "page", 1))
    if view == "timeline":
        return context | timeline(session, number(request, "page", 1))
    if session.runs_script:
        stage = storable(request.GET["stage"]) if "stage" in request.GET else None
        context["workflow"] = workflow_panel(session, number(request, "page", 1), stage)
    stages = {(reply_id, index): stage for reply_id, index, stage in shown.steps}
    return context | {
        "window": _window(session, shown),
        "moved_on": transcript.moved_on(session, stages),
    }


def _window(session: Session, shown: Shown) -> transcript.Window:
    """What the page lacks. A window that begins at 0 replaces the page's log."""
    rewinds = session.events.filter(seq__gt=shown.after, type__in=REWIND_FRAMES)
    if not shown.after or rewinds.exists():
        return transcript.window(session, 0, LARGEST_NUMBER)
    if not shown.first_queued:
        return transcript.window(session, shown.after, LARGEST_NUMBER)
    since_queued = transcript.window(session, shown.first_queued - 1, LARGEST_NUMBER)
    # A gap here would load messages that the page has already.
    return transcript.window(session, 0, LARGEST_NUMBER) if since_queued.gap_before else since_queued
