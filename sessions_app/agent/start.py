"""What a run needs from the database, read along with its claim so that it can begin at once."""

from typing import NamedTuple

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
    return [
        Start(claim, endpoints[claim.session.model], _briefing(claim.session.briefing)) for claim in claims
    ]


def _endpoint(model: str) -> Endpoint | str:
    try:
        return catalog.endpoint_for(model)
    except Rejected as error:
        return str(error)


def _briefing(digest: str) -> Briefing | None:
    return stored_briefing(digest) if digest else None
