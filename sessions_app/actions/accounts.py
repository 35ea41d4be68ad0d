"""API tokens and one-time sign-in links. Only their digests are stored."""

import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.utils import timezone

from sessions_app.models import ApiToken, SignInLink
from sessions_app.models.accounts import digest_of
from sessions_app.store.rows import execute, table

LINK_LIFETIME = timedelta(hours=24)


def issue_token(user: User, name: str = "") -> str:
    token = f"rtn_{secrets.token_urlsafe(32)}"
    ApiToken.objects.create(user=user, name=name, digest=digest_of(token))
    return token


def find_token(token: str) -> ApiToken | None:
    """Past the ORM, as it runs for every request."""
    sql = f"SELECT id, user_id FROM {table(ApiToken).name} WHERE digest = %s"
    for token_id, user_id in execute(sql, [digest_of(token)]):
        for user in table(User).select("id", [user_id], "AND is_active"):
            return ApiToken(pk=token_id, user=user)
    return None


def issue_link(user: User) -> str:
    """The path of a link that signs `user` in once."""
    secret, now = secrets.token_urlsafe(32), timezone.now()
    SignInLink.objects.filter(expires_at__lt=now).delete()
    SignInLink.objects.create(user=user, digest=digest_of(secret), expires_at=now + LINK_LIFETIME)
    return f"/link/{secret}/"


def redeem_link(secret: str) -> User | None:
    links = SignInLink.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now())
    link = links.select_related("user").filter(user__is_active=True).first()
    # Of two requests at once, only one deletes the row.
    return link.user if link and links.delete()[0] else None
