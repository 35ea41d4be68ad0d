"""Where a user is told that a session has ended or needs them, and what they are still to be told."""

from django.conf import settings
from django.db import models

from .fields import Text
from .services import HoldsSecret


class Webhook(HoldsSecret):
    """A user's one endpoint. Its secret signs what is sent there."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+")
    url = Text()
    last_attempt_at = models.DateTimeField(null=True)
    last_error = Text(default="")  # empty if that attempt got through

    def __str__(self) -> str:
        return f"Webhook of user {self.pk}"


class WebhookDelivery(models.Model):
    """A notice that has not got through yet."""

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries")
    message_id = models.CharField(max_length=40)  # the same in every attempt
    body = Text()
    attempts = models.IntegerField(default=0)
    due_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.message_id
