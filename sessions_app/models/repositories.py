"""Where sessions' work comes from and is published to, and the tokens that reach it."""

from django.conf import settings
from django.db import models
from django.utils import timezone

from .fields import Text
from .services import HoldsSecret
from .session import Session


class GitToken(HoldsSecret):
    """A user's token for one forge. Its secret is the token."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    origin = models.CharField(max_length=300)  # the scheme, host and port that it is sent to
    forge = models.CharField(max_length=6, choices=[("github", "GitHub"), ("gitea", "Gitea")])
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "origin"], name="git_token_once")]

    def __str__(self) -> str:
        return self.origin


class SessionRepository(HoldsSecret):
    """The repository that the user gave for a session. Its secret is a login that was in the URL."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="+")
    url = Text()
    branch = Text(default="")  # that was asked for, which a pull request then goes to

    def __str__(self) -> str:
        return self.url


class Publication(models.Model):
    """A commit that a session has pushed, or was about to. It may add only to a branch that ends in one."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="+")
    repository = Text()
    branch = Text()
    commit = models.CharField(max_length=64)
    is_pushed = models.BooleanField(default=False)
    url = Text(default="")  # of its pull request

    def __str__(self) -> str:
        return self.branch
