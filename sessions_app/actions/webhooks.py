"""Setting a user's webhook, and saving the notices that are to be sent to it."""

import base64
import secrets

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection

from sessions_app.common.addresses import SCOPE_NAMES, AddressScope, written_scope
from sessions_app.common.errors import Forbidden, NotFound, Rejected
from sessions_app.common.hosts import destination_of
from sessions_app.common.strings import Json, to_json
from sessions_app.models import Approval, Session, SessionType
from sessions_app.models.webhooks import Webhook, WebhookDelivery
from sessions_app.store.tx import Tx

SECRET_PREFIX = "whsec_"
MOST_WAITING = 1000  # for one endpoint, which may be down for long


def widest_scope(user: User) -> AddressScope:
    return AddressScope.THIS_MACHINE if user.is_staff else AddressScope.PUBLIC


def find_webhook(user: User) -> Webhook:
    if not (webhook := Webhook.objects.filter(user=user).first()):
        raise NotFound("You have no webhook.")
    return webhook


def set_webhook(user: User, url: str) -> Webhook:
    """Give the user's webhook this URL and a new secret. A name's addresses are checked at each delivery."""
    url = url.strip()
    try:
        host = destination_of(url).host
    except ValueError as error:
        raise Rejected(f"The webhook's URL is not valid: {error}.") from None
    if len(url) > 2000 or not url.isprintable():
        raise Rejected("The webhook's URL is too long, or holds a control character.")
    if (scope := written_scope(host)) > widest_scope(user):
        raise Forbidden(f"{host} is {SCOPE_NAMES[scope]}, which your webhook may not use.")
    webhook = Webhook(user=user, url=url)
    webhook.secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    webhook.save()
    return webhook


def session_ended(tx: Tx, session: Session) -> None:
    """Save a notice, in the transaction that ends the session. Subagents are their parent's business."""
    if session.type != SessionType.SUBAGENT and _has_webhook(session.user_id):
        _save(tx, session, f"session.{session.phase.lower()}", {"error": session.error or None})


def approval_requested(tx: Tx, session: Session, approval: Approval) -> None:
    """Save a notice, unless the family was waiting for its user already."""
    if _has_webhook(session.user_id):
        waiting = Approval.objects.filter(root_id=session.root_id, state=Approval.State.OPEN)
        if not waiting.exclude(pk=approval.pk).exists():
            details = {"approval_id": approval.pk, "tool": approval.tool}
            _save(tx, tx.root(session), "session.needs_approval", details)


def _has_webhook(user_id: int) -> bool:
    # In plain SQL, as this runs at the end of every session and building the query would cost most.
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM sessions_app_webhook WHERE user_id = %s", [user_id])
        return cursor.fetchone() is not None


def _save(tx: Tx, session: Session, kind: str, details: Json) -> None:
    # The lock keeps the webhook from being deleted before the notice that refers to it is committed.
    if not Webhook.objects.select_for_update(no_key=True).filter(pk=session.user_id).first():
        return
    if WebhookDelivery.objects.filter(webhook_id=session.user_id).count() >= MOST_WAITING:
        return
    page = f"{settings.PUBLIC_URL}{session.get_absolute_url()}" if settings.PUBLIC_URL else None
    data = {"session_id": session.pk, "title": session.title, "url": page, **details}
    body = to_json({"type": kind, "timestamp": tx.now.isoformat(), "data": data})
    WebhookDelivery.objects.create(
        webhook_id=session.user_id, message_id=f"msg_{secrets.token_hex(16)}", body=body, due_at=tx.now
    )
