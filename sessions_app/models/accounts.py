"""The ways in which a user proves who they are, beside a password."""

import hashlib
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models.signals import pre_save
from django.dispatch import receiver
from django.utils import timezone

from .fields import Text


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class ApiToken(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens")
    name = Text(default="", blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return self.name or f"Token {self.pk}"


class SignInLink(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    needs_click = models.BooleanField(default=False)  # so that a chat app's preview does not spend it

    class Meta:
        verbose_name = "sign-in link"

    def __str__(self) -> str:
        return f"Sign-in link {self.pk}"


@receiver(pre_save, sender=settings.AUTH_USER_MODEL)
def _revoke_links(sender: Any, instance: Any, **_: Any) -> None:
    """Revoke a user's links when they are deactivated or their password changes, by any page or command."""
    links = SignInLink.objects.filter(user_id=instance.pk)
    (links.exclude(user__password=instance.password) if instance.is_active else links).delete()


class OidcIdentity(models.Model):
    """An account at an OpenID Connect provider, which an admin has allowed to sign in as `user`."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    issuer = Text()
    subject = models.CharField(max_length=255)

    class Meta:
        verbose_name, verbose_name_plural = "OpenID identity", "OpenID identities"
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="identity_once")]

    def __str__(self) -> str:
        return self.subject
