"""Says that a session has ended or needs its user, for a tab's title and for a notification."""

from django.db.models import Q
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.translation import gettext

from sessions_app.models import ENDED, Approval, Phase, Session, Wait

from .common import own_session, signed_in
from .states import state_of

REWIND_FRAMES = ("history_rewound", "history_restored")


def headline(session: Session) -> str:
    """The session's state in a word or two, or nothing while it gets on with its work."""
    asked = Approval.objects.open().filter(Q(root=session) | Q(session=session))
    if session.is_active and asked.exists():
        return gettext(state_of(Phase.WAITING_APPROVAL)[1])
    if session.phase in ENDED or session.waiting_for == Wait.RUNNER:
        return gettext(state_of(session.phase, session.waiting_for)[1])
    return ""


@signed_in
def news(request: HttpRequest, session_id: int) -> HttpResponse:
    """The news of the session, or of its parent if it is a subagent."""
    session = own_session(request, own_session(request, session_id).root_id)
    # A rewind and a redo announce the phase again, though no run has ended.
    last_said = session.messages.shown().values_list("seq", flat=True).last() or 0
    is_rewound = session.events.filter(seq__gt=last_said, type__in=REWIND_FRAMES).exists()
    title = session.title or gettext("Untitled")
    return JsonResponse(
        {"id": session.pk, "title": title, "headline": "" if is_rewound else headline(session)}
    )
