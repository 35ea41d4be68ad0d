"""Which workers run a session that a terminal or an editor takes up: its own, or the server's."""

from django.conf import settings
from django.db.models import Q

from sessions_app.models import Session
from sessions_app.store.tx import changing

from . import leases, requests


def take_up(session: Session, *, has_server: bool, unattended: bool = False) -> bool:
    """Have this process's workers run the session from now on. False if others are at work on it."""
    with changing(session) as (_, session):
        if session.is_active and session.tied_to != settings.TIED_WORKER:
            holder = leases.live_workers().filter(name=session.tied_to).first()
            if (holder and not leases.has_exited(holder)) if session.tied_to else has_server:
                return False
        session.tied_to, session.unattended = settings.TIED_WORKER, unattended
    return True


def hand_to_server(worker: str) -> None:
    for session in Session.objects.filter(tied_to=worker):
        with changing(session) as (_, session):
            if session.tied_to == worker:
                session.tied_to = None


def cancel_all(worker: str) -> None:
    """Stop the sessions that are tied to a worker which is about to end. They may be attended next time."""
    for session in Session.objects.filter(tied_to=worker):
        if session.is_active:
            requests.cancel(session)
        if session.unattended:
            with changing(session) as (_, session):
                session.unattended = False


def has_loose_ends(worker: str) -> bool:
    """Whether the files that a stopped command changed, or a stopped child's copy, are yet to be recorded."""
    tied = Session.objects.filter(tied_to=worker).values("id")
    family = Session.objects.filter(Q(pk__in=tied) | Q(parent__in=tied, type="SUBAGENT"))
    return any(family.values_list("loose_ends", flat=True))
