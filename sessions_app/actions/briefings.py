"""Storing and finding briefings, which never change."""

import hashlib
from functools import lru_cache

from sessions_app.common.strings import storable, storable_json, to_json
from sessions_app.llm.types import ToolSpec
from sessions_app.models import Briefing, Message, Permission, Role, Session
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


def brief_if_current(tx: Tx, session: Session, briefing: Briefing, settings_version: int) -> None:
    """Save a briefing that a run made, unless the session's settings have changed since its claim.

    The user may raise a session from READ_ONLY while its workspace is being surveyed. Saving the briefing
    then would leave it without the tools that write, for good. The next run makes a new one.
    """
    if session.settings_version == settings_version:
        brief(tx, session, briefing)


def ask_if_parent_does(tx: Tx, parent: Session, child: Session, briefing: Briefing) -> None:
    """Make a READ_ONLY subagent that was briefed at another level ask before commands, if its parent must."""
    is_below_ask = (parent.permission_level, child.permission_level) == (Permission.ASK, Permission.READ_ONLY)
    if is_below_ask and not briefing.facts.get("asks"):
        brief(tx, child, new_briefing(briefing.system, briefing.tools, briefing.facts | {"asks": True}))
        child.settings_version += 1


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
