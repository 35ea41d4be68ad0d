"""Workspace operations that wait in the database for a LOCAL session's runner."""

from sessions_app.models import RunnerCall, Session
from sessions_app.store.layer import runner_group
from sessions_app.store.tx import Tx, changing
from sessions_app.text import Json

from .scheduling import summon, wake


def ask(tx: Tx, session: Session, key: str, operation: str, arguments: Json) -> Json | None:
    """The runner's answer, if it has come. Asking again with the same key asks nothing new."""
    calls = RunnerCall.objects.filter(session_id=session.pk)
    if call := calls.filter(key=key).only("answer").first():
        return call.answer
    calls.filter(answer__isnull=False).delete()
    RunnerCall.objects.create(
        session_id=session.pk,
        user_id=session.user_id,
        key=key,
        workspace=session.workspace,
        operation=operation,
        arguments=arguments,
    )
    _tell_runners(tx, session)
    return None


def answer(call: RunnerCall, reply: Json) -> None:
    """Take the first answer to a call that still stands, and ignore any other."""
    with changing(call.session) as (tx, session):
        if not RunnerCall.objects.filter(pk=call.pk, answer__isnull=True).update(answer=reply):
            return
        if session.is_active:
            wake(tx, session)
        else:
            summon(tx, session)


def withdraw_calls(tx: Tx, session: Session) -> None:
    if RunnerCall.objects.filter(session_id=session.pk).delete()[0]:
        _tell_runners(tx, session)


def _tell_runners(tx: Tx, session: Session) -> None:
    tx.outbox.messages.append((runner_group(session.user_id), {"type": "calls.changed"}))
