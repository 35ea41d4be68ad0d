"""A user's webhook."""

from datetime import datetime

from django.http import HttpRequest, HttpResponse
from ninja import Body, Router
from pydantic import Field

from sessions_app.actions import webhooks
from sessions_app.api.schemas import In, Out, TextOrNull

from .common import ERRORS, answer, user_of

router = Router(tags=["webhook"])


class WebhookIn(In):
    url: str = Field(max_length=2000)


class WebhookOut(Out):
    url: str
    last_attempt_at: datetime | None
    last_error: TextOrNull


class NewWebhookOut(WebhookOut):
    secret: str = Field(description="For checking signatures. It is shown only here.")


@router.get("/webhook", response={200: WebhookOut, **ERRORS})
def get_webhook(request: HttpRequest) -> HttpResponse:
    return answer(WebhookOut, webhooks.find_webhook(user_of(request)))


@router.put("/webhook", response={200: NewWebhookOut, **ERRORS})
def set_webhook(request: HttpRequest, body: Body[WebhookIn]) -> HttpResponse:
    """Sets where you are told that a session has ended or needs you, with a new secret."""
    return answer(NewWebhookOut, webhooks.set_webhook(user_of(request), body.url))


@router.delete("/webhook", response={204: None, **ERRORS})
def remove_webhook(request: HttpRequest) -> HttpResponse:
    webhooks.find_webhook(user_of(request)).delete()
    return HttpResponse(status=204)
