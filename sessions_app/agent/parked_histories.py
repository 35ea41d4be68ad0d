"""Keeps parked sessions' encoded histories, so that going on costs only what has been added since."""

from typing import NamedTuple

from sessions_app.llm.types import Endpoint
from sessions_app.models import Session

from .history import History

MOST_BYTES = 32 << 20
WORTH_KEEPING = 32 << 10  # bytes; a smaller one is loaded again in under a millisecond


class Parked(NamedTuple):
    history: History
    size: int
    made_for: tuple[object, ...]


class ParkedHistories:
    """A history only grows, unless something in `_made_for` changes or it is compacted.

    `find` is called in the transaction that claims a session, which may be repeated, so it changes nothing.
    """

    def __init__(self) -> None:
        self._by_session: dict[int, Parked] = {}  # oldest first
        self._bytes = 0

    def keep(self, session: Session, history: History) -> None:
        self.forget(session.pk)  # an earlier run may have kept one after this run began
        conversation = history.conversation
        if WORTH_KEEPING <= conversation.size <= MOST_BYTES:
            made_for = _made_for(session, history.briefing_digest, conversation.endpoint)
            self._by_session[session.pk] = Parked(history, conversation.size, made_for)
            self._bytes += conversation.size
        while self._bytes > MOST_BYTES:
            self.forget(next(iter(self._by_session)))

    def find(self, session: Session, endpoint: Endpoint | str) -> History | None:
        parked = self._by_session.get(session.pk)
        if not parked or parked.made_for != _made_for(session, session.briefing, endpoint):
            return None
        compaction = session.compactions.only("id").last() if session.history_start else None
        return parked.history if compaction == parked.history.compaction else None

    def forget(self, session_id: int) -> None:
        if parked := self._by_session.pop(session_id, None):
            self._bytes -= parked.size


def _made_for(session: Session, briefing_digest: str, endpoint: Endpoint | str) -> tuple[object, ...]:
    return session.uid, session.settings_version, briefing_digest, endpoint
