"""Storing and finding briefings, which never change."""

import hashlib
from functools import lru_cache

from sessions_app.common.strings import storable, storable_json, to_json
from sessions_app.llm.types import ToolSpec
from sessions_app.models import Briefing, Message, Role, Session
from sessions_app.models.formats import BriefingFacts
from sessions_app.store.tx import Tx

from .messages import new_message, place


def new_briefing(system: str, tools: list[ToolSpec], facts: BriefingFacts) -> Briefing:
    digest = hashlib.blake2b(to_json([system, tools, facts]).encode(), digest_size=16).hexdigest()
    return Briefing(digest, storable(system), storable_json(tools), facts)


@lru_cache(maxsize=256)
def stored_briefing(digest: str) -> Briefing:
    return Briefing.objects.get(digest=digest)


class Briefings:
    """Saves the briefings that one transaction puts to use."""

    def __init__(self, tx: Tx) -> None:
        self.used: dict[str, Briefing] = {}
        tx.before_commit.append(self.save)

    def save(self) -> None:
        Briefing.objects.bulk_create(
            [self.used[digest] for digest in sorted(self.used)], ignore_conflicts=True
        )


def brief(tx: Tx, session: Session, briefing: Briefing) -> None:
    tx.part(Briefings).used[briefing.digest] = briefing
    session.briefing = briefing.digest


def tell(tx: Tx, session: Session, text: str, told: dict[str, str]) -> list[Message]:
    """Add a notice to the model's history, with the fingerprints of the topics that it covers."""
    notice = place(session, new_message(tx, session, Role.USER, text, private={"told": told}))
    tx.add(notice)
    return [notice]


def warn(tx: Tx, session: Session, warnings: list[str]) -> None:
    for warning in storable_json(warnings):
        if warning not in session.warnings:
            session.warnings.append(warning)
            tx.emit(session, "session_warning", {"text": warning})
