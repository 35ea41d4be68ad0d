"""Sending the notices that wait for users' webhooks, signed as Standard Webhooks describes."""

import asyncio
import base64
import hmac
import random
import time
from datetime import timedelta

from cryptography.fernet import InvalidToken
from django.db.models import Min
from django.utils import timezone

from sessions_app.actions.webhooks import SECRET_PREFIX, widest_scope
from sessions_app.common.addresses import AddressRefused
from sessions_app.common.checked_requests import checked_request
from sessions_app.models.webhooks import Webhook, WebhookDelivery
from sessions_app.store.database import Database

POLL_SECONDS = 1
TIMEOUT_SECONDS = 15
CLAIM = timedelta(seconds=60)  # after which another worker takes an attempt for lost
RETRY_SECONDS = (5, 30, 300, 1800, 7200, 18_000, 36_000, 36_000)
MOST_AT_ONCE = 50


def signature(secret: str, message_id: str, timestamp: int, body: bytes) -> str:
    key = base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


async def send_webhooks() -> None:
    """Keep sending what is due. An endpoint gets one notice at a time, so a slow one delays no other."""
    database = Database("webhook sender")
    sending: dict[int, asyncio.Task[None]] = {}  # by webhook

    async def deliver(delivery: WebhookDelivery | None) -> None:
        while delivery:
            await database.run(_record, delivery, await _attempt(delivery))
            delivery = await database.run(_claim, delivery.webhook_id)

    try:
        async with asyncio.TaskGroup() as group:
            while True:
                await asyncio.sleep(POLL_SECONDS)
                sending = {pk: task for pk, task in sending.items() if not task.done()}
                for webhook_id in await database.run(_due_webhooks):
                    if webhook_id not in sending and len(sending) < MOST_AT_ONCE:
                        sending[webhook_id] = group.create_task(
                            deliver(await database.run(_claim, webhook_id))
                        )
    finally:
        database.close()


def _due_webhooks() -> list[int]:
    due = WebhookDelivery.objects.filter(due_at__lte=timezone.now())
    return [row["webhook"] for row in due.values("webhook").annotate(first=Min("due_at")).order_by("first")]


def _claim(webhook_id: int) -> WebhookDelivery | None:
    """Take a webhook's oldest due notice. Of two workers that both find it, only one's update matches."""
    due = WebhookDelivery.objects.filter(webhook_id=webhook_id, due_at__lte=timezone.now())
    delivery = due.select_related("webhook__user").order_by("id").first()
    return delivery if delivery and due.filter(pk=delivery.pk).update(due_at=timezone.now() + CLAIM) else None


async def _attempt(delivery: WebhookDelivery) -> str:
    """Send the notice once. Returns why it did not get through, or "" if it did."""
    webhook, body, now = delivery.webhook, delivery.body.encode(), int(time.time())
    if not webhook.user.is_active:
        return "The user is deactivated."
    try:
        headers = {
            "Content-Type": "application/json",
            "webhook-id": delivery.message_id,
            "webhook-timestamp": str(now),
            "webhook-signature": signature(webhook.secret, delivery.message_id, now, body),
        }
        request = checked_request("POST", webhook.url, widest_scope(webhook.user), data=body, headers=headers)
        async with asyncio.timeout(TIMEOUT_SECONDS), request as response:
            return "" if 200 <= response.status < 300 else f"It answered {response.status}."
    except AddressRefused as error:
        return str(error)
    except InvalidToken:
        return "The server's secret key has changed. Save the webhook again."
    except TimeoutError:
        return f"It did not answer within {TIMEOUT_SECONDS} seconds."
    except Exception as error:  # one user's endpoint must never end the worker
        return f"It could not be reached ({type(error).__name__})."


def _record(delivery: WebhookDelivery, error: str) -> None:
    now, row = timezone.now(), WebhookDelivery.objects.filter(pk=delivery.pk)
    Webhook.objects.filter(pk=delivery.webhook_id).update(last_attempt_at=now, last_error=error)
    if error and delivery.attempts < len(RETRY_SECONDS):
        wait = timedelta(seconds=RETRY_SECONDS[delivery.attempts] * random.uniform(0.8, 1))
        row.update(attempts=delivery.attempts + 1, due_at=now + wait)
    else:
        row.delete()
