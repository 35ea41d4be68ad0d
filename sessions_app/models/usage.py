from django.conf import settings
from django.db import models

from .fields import Text


class DailyBudget(models.Model):
    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True)
    tokens = models.PositiveBigIntegerField(help_text="Tokens a day, counted from midnight UTC.")


class DailyUsage(models.Model):
    """Kept apart from sessions, so that deleting one gives no budget back."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField()
    model = Text()
    prompt_tokens = models.BigIntegerField(default=0)
    completion_tokens = models.BigIntegerField(default=0)
    cached_tokens = models.BigIntegerField(default=0)
    cost = models.FloatField(null=True)  # null if the price is unknown

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "day", "model"], name="usage_once")]
