"""Charging for a model call that is no round: a summary, or a reply that was stopped, cut or refused."""

from typing import NamedTuple

from sessions_app.llm.types import Usage
from sessions_app.models import Message, Role, Session
from sessions_app.store.tx import Tx

from . import hooks, usage
from .messages import new_message


class Charge(NamedTuple):
    name: str  # unique within the session
    after_seq: int  # the session's last frame when the call began
    usage: Usage
    cost: float | None
    text: str = ""  # as far as it was streamed
    reasoning: str = ""
    unless_round: int | None = None  # for a whole reply: the round as which it may have been saved after all


def charge(tx: Tx, claimed: Session, call: Charge) -> None:
    """Count the call, and show people what it had streamed. The model never sees that.

    This needs no claim, as a cancel takes the claim away before the stream has ended. So no step number keeps
    it from being committed twice, and it leaves a message, shown or not, by which a second try knows.
    """
    if not (session := tx.sessions.get(claimed.pk)):  # deleting a session gives its user's day nothing back
        tx.part(usage.Today).add(claimed, call.usage, call.cost)
        return
    is_saved = call.unless_round is not None and session.rounds >= call.unless_round
    if is_saved or Message._base_manager.filter(session_id=session.pk, event_id=call.name).exists():
        return
    usage.count(tx, session, call.usage, call.cost)
    hooks.plugin.charged(tx, session, call.after_seq, call.usage, call.cost)
    message = new_message(
        tx, session, Role.ASSISTANT, call.text, reasoning=call.reasoning, event_id=call.name
    )
    if (call.text.strip() or call.reasoning.strip()) and not _is_overtaken(tx, session, call):
        message.metadata["stopped"], message.private["began_after"] = True, call.after_seq
        tx.show(session, message)
    else:
        tx.add(message)


def _is_overtaken(tx: Tx, session: Session, call: Charge) -> bool:
    """Whether another reply or a rewind has come since the call began, so that its text would mislead."""
    tx.flush(Message)
    replies = session.messages.filter(role=Role.ASSISTANT, position__isnull=False, seq__gt=call.after_seq)
    return replies.exists() or session.rewinds.filter(seq__gt=call.after_seq).exists()
