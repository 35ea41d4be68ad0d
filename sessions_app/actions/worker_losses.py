"""Ends a worker's lease, and decides what its loss means for the sessions that it held.

A session may be what kills its worker, and must not be allowed to do so for ever. But a worker holds many,
and a crash does not say which was the cause. So sessions that keep losing workers are resumed apart from
one another, and one fails only after it has lost workers that held no other family.
"""

from datetime import timedelta

from django.db.models import Q

from sessions_app.actions import hooks
from sessions_app.models import Phase, Session, Worker
from sessions_app.store.tx import Tx

from . import commands, ending
from .claims import fail_without_cleanup, release
from .scheduling import set_phase

SUSPECTED_AFTER, MOST_WORKERS_LOST = 3, 5  # in a row, with no progress between them
MOST_WORKERS_LOST_ALONE = 2  # of those. One could be chance.
FIRST_DELAY_SECONDS, LONGEST_DELAY_SECONDS = 10, 900


def end_lease(tx: Tx, worker: str, crashed: bool) -> None:
    """End a worker's lease, and hand over all that it holds. Needs a transaction of its own."""
    found = Session.objects.filter(Q(worker=worker) | Q(tied_to=worker)).only("type", "parent_id")
    with_processes = commands.sessions_with_processes(worker)
    tx.lock([*(pk for session in found for pk in (session.root_id, session.pk)), *with_processes])
    commands.lose_processes(tx, worker)
    for session in [session for session in tx.sessions.values() if session.tied_to == worker]:
        session.tied_to = None  # after a crash, any worker goes on with it
        if not crashed:
            ending.cancel(tx, session)
    held = [session for session in tx.sessions.values() if session.worker == worker]
    alone = len({session.root_id for session in held}) == 1
    for session in held:
        if crashed and session.worker:  # a parent that failed just now has stopped its children
            _count_loss(tx, session, alone)
        release(tx, session)
    if crashed and not alone:
        _delay_half([each for each in held if each.ready_at and each.workers_lost >= SUSPECTED_AFTER], tx)
    Worker.objects.filter(name=worker).delete()


def _count_loss(tx: Tx, session: Session, alone: bool) -> None:
    # Progress resets `workers_lost`, and so starts this count again too.
    session.workers_lost_alone = (session.workers_lost_alone if session.workers_lost else 0) + alone
    session.workers_lost += 1
    session.recoveries += 1
    if (
        alone
        and session.workers_lost >= MOST_WORKERS_LOST
        and session.workers_lost_alone >= MOST_WORKERS_LOST_ALONE
    ):
        cause = f"It lost {session.workers_lost} workers in a row without making progress."
        fail_without_cleanup(tx, session, cause)
    elif session.is_active:
        set_phase(tx, session, Phase.RESUMING)
        hooks.plugin.recovering(tx, session, True)


def _delay_half(suspects: list[Session], tx: Tx) -> None:
    """Make half of the suspects wait, so that the next loss, if there is one, halves them again.

    They are divided by user, or by family if all are one user's. A lone family waits too: the sessions
    that shared its worker then get time to make progress.
    """
    if not suspects:
        return
    by_user = len({session.user_id for session in suspects}) > 1
    group_of = {each.pk: each.user_id if by_user else each.root_id for each in suspects}
    # Newest first, as trouble begins when its cause arrives.
    groups = list(dict.fromkeys(group_of[pk] for pk in sorted(group_of, reverse=True)))
    rounds = max(session.workers_lost for session in suspects) - SUSPECTED_AFTER
    if rounds % 2:  # the half that went first last time may still be in a long call, so now it goes second
        groups.reverse()
    delayed = set(groups[len(groups) // 2 :])
    for session in suspects:
        if group_of[session.pk] in delayed:
            seconds = FIRST_DELAY_SECONDS * 2 ** (session.workers_lost - SUSPECTED_AFTER)
            session.ready_at = tx.now + timedelta(seconds=min(seconds, LONGEST_DELAY_SECONDS))
            tx.outbox.jobs.pop(session.pk, None)
