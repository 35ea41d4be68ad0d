"""What a run needs from the database, read along with its claim so that it can begin at once."""

from dataclasses import replace
from typing import NamedTuple

from sessions_app.actions.attachments import load_attachments
from sessions_app.actions.briefings import stored_briefing
from sessions_app.actions.claims import Claim
from sessions_app.common.errors import Rejected
from sessions_app.llm.types import Endpoint
from sessions_app.models import Briefing
from sessions_app.resources import catalog


class Start(NamedTuple):
    claim: Claim
    endpoint: Endpoint | str  # or why its model cannot be used
    briefing: Briefing | None


def starts(claims: list[Claim]) -> list[Start]:
    endpoints = {model: _endpoint(model) for model in {claim.session.model for claim in claims}}
    for claim in claims:
        load_attachments(claim.session, claim.messages)
    return [
        Start(
            claim,
            _with_effort(endpoints[claim.session.model], claim.session.effort),
            _briefing(claim.session.briefing),
        )
        for claim in claims
    ]


def _endpoint(model: str) -> Endpoint | str:
    try:
        return catalog.endpoint_for(model)
    except Rejected as error:
        return str(error)


def _with_effort(endpoint: Endpoint | str, effort: str) -> Endpoint | str:
    return replace(endpoint, effort=effort) if effort and isinstance(endpoint, Endpoint) else endpoint


def _briefing(digest: str) -> Briefing | None:
    return stored_briefing(digest) if digest else None
