"""Takes the end out of a history, and puts it back. `changes` does that together with the files.

Whatever takes a `Tx` needs the session's lock, and the whole family must have stopped.
"""

from django.db.models import F, Q

from sessions_app.common.errors import Conflict, NotFound
from sessions_app.models import Compaction, Message, Phase, Role, Session, SessionType
from sessions_app.models.formats import HistoryEnd
from sessions_app.models.rewinds import Rewind
from sessions_app.search import indexing
from sessions_app.store.tx import Tx

from . import hooks
from .scheduling import emit_status


def first_checkpoint(session: Session, message_id: int) -> int:
    """The checkpoint from which a rewind to this message undoes changes. Raises if there can be none."""
    if session.type == SessionType.SUBAGENT:
        raise Conflict("A subagent is rewound with its parent.")
    own = session.messages.shown().filter(role=Role.USER).values_list("id", "seq")
    if not (found := own.filter(pk=message_id).first()):
        raise NotFound("The session has no such message of yours.")
    if found == own.first():
        return 0
    if (seq := found[1] or 0) < session.checkpoints_from:
        raise Conflict(
            "Retinue 0.1.0 did not record which changes followed that message. "
            "Rewind to the first message, or to one sent since the upgrade."
        )
    return seq


def take_out(tx: Tx, session: Session, message_id: int) -> Rewind:
    message = Message.objects.get(pk=message_id)
    [rewind] = rewinds = [Rewind(session_id=session.pk, seq=session.seq + 1, created_at=tx.now)]
    tx.insert(rewinds)
    tx.emit(session, "history_rewound", {"messageId": message.pk, "fromSeq": message.seq})
    cut(tx, session, rewind, message)
    hooks.plugin.rewound(tx, session, rewind, message)
    indexing.start_again(tx, session)
    return rewind


def cut(tx: Tx, session: Session, rewind: Rewind, message: Message) -> None:
    """Take this message out of one session, with all that came of it or after it."""
    tx.flush(Message)
    rewind.ends[str(session.pk)] = HistoryEnd(
        history_length=session.history_length,
        history_start=session.history_start,
        answered=session.answered,
        task_number=session.task_number,
        phase=session.phase,
        error=session.error,
    )
    # A reply that was under way when the message was sent is ahead of it in the history, and stays.
    if message.position is not None:
        session.history_length = message.position
    later = Q(position__gte=session.history_length) | Q(position=None, pk__gte=message.pk)
    session.messages.filter(later).update(rewound_by=rewind.pk, rewound_position=F("position"), position=None)
    session.compactions.filter(created_at__gte=message.created_at).update(rewound_by=rewind.pk)
    session.history_start = session.compactions.order_by("id").values_list("start", flat=True).last() or 0
    last = session.messages.filter(position=session.history_length - 1).first()
    session.answered = bool(last and last.role == Role.ASSISTANT and not last.tool_calls)
    session.phase, session.error = Phase.COMPLETED if session.answered else Phase.IDLE, ""
    _announce(tx, session)


def is_restorable(rewind: Rewind) -> bool:
    """Whether nothing has been said since, which putting the old history back would destroy."""
    return not Message.objects.filter(session_id=rewind.session_id, seq__gt=rewind.seq).exists()


def put_back(tx: Tx, session: Session, rewind: Rewind) -> None:
    ids = list(map(int, rewind.ends))
    tx.lock(ids)
    tx.flush(Message)
    # These notices tell of the rewind, or of undos since, all of which have now been taken back.
    Message.objects.filter(session_id__in=ids, unread=True, created_at__gte=rewind.created_at).delete()
    taken_out = Q(session_id__in=ids, rewound_by=rewind.pk)
    Message._base_manager.filter(taken_out).update(rewound_by=None, position=F("rewound_position"))
    Compaction._base_manager.filter(taken_out).update(rewound_by=None)
    tx.emit(session, "history_restored", {"rewoundAtSeq": rewind.seq})
    for member in map(tx.session, ids):
        vars(member).update(rewind.ends[str(member.pk)])
        _announce(tx, member)
    hooks.plugin.restored(tx, session, rewind)
    indexing.start_again(tx, session)
    rewind.delete()


def require_none_underway(session: Session) -> None:
    """Refuse new work for a history that is about to be cut or put back."""
    if any("rewind_to" in owed or "restores" in owed for owed in session.loose_ends):
        raise Conflict("A rewind or a redo is still being carried out. Try again when that is done.")


def _announce(tx: Tx, session: Session) -> None:
    session.unread_messages = session.messages.filter(position=None, unread=True).count()
    session.active_at = tx.now
    session.settings_version += 1
    emit_status(tx, session)
