"""What a run needs from the database, read along with its claim so that it can begin at once."""

from dataclasses import replace
from typing import NamedTuple

from sessions_app.actions.attachments import load_attachments
from sessions_app.actions.briefings import stored_briefing
from sessions_app.actions.claims import Claim, histories, history_from
from sessions_app.common.errors import Rejected
from sessions_app.llm.types import Endpoint
from sessions_app.models import Briefing, Session
from sessions_app.resources import catalog

from .history import History
from .parked_histories import ParkedHistories


class Start(NamedTuple):
    claim: Claim
    endpoint: Endpoint | str  # or why its model cannot be used
    briefing: Briefing | None
    parked: History | None  # if there is one, the claim has only the messages that follow it


def starts(sessions: list[Session], parked: ParkedHistories) -> dict[int, Start]:
    by_model = {model: _endpoint(model) for model in {session.model for session in sessions}}
    endpoints = {session.pk: _with_effort(by_model[session.model], session.effort) for session in sessions}
    kept = {
        session: history for session in sessions if (history := parked.find(session, endpoints[session.pk]))
    }
    claims = histories([session for session in sessions if session not in kept])
    claims += [history_from(session, history.next_position) for session, history in kept.items()]
    found = {}
    for claim in claims:
        session = claim.session
        load_attachments(session, claim.messages)
        briefing = stored_briefing(session.briefing) if session.briefing else None
        found[session.pk] = Start(claim, endpoints[session.pk], briefing, kept.get(session))
    return found


def _endpoint(model: str) -> Endpoint | str:
    try:
        return catalog.endpoint_for(model)
    except Rejected as error:
        return str(error)


def _with_effort(endpoint: Endpoint | str, effort: str) -> Endpoint | str:
    return replace(endpoint, effort=effort) if effort and isinstance(endpoint, Endpoint) else endpoint
