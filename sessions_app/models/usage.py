from django.conf import settings
from django.db import models

from .fields import Text


class DailyBudget(models.Model):
    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True)
    tokens = models.PositiveBigIntegerField(null=True, help_text="Tokens a day, counted from midnight UTC.")
    dollars = models.FloatField(null=True, help_text="US dollars a day, of calls whose price is known.")


class DailyUsage(models.Model):
    """What one user spent on one model in a day. It outlives sessions, so deleting one gives nothing back."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField()
    model = Text()
    prompt_tokens = models.BigIntegerField(default=0)
    completion_tokens = models.BigIntegerField(default=0)
    cached_tokens = models.BigIntegerField(default=0)
    cost = models.FloatField(default=0.0)  # in US dollars, of the calls whose price is known
    unpriced_calls = models.IntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "day", "model"], name="usage_once")]
