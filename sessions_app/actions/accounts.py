"""Users' names, API tokens, sign-in links and identities. Only digests of secrets are stored."""

import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.utils import timezone

from sessions_app.common.strings import storable
from sessions_app.models import ApiToken, SignInLink
from sessions_app.models.accounts import OidcIdentity, digest_of
from sessions_app.store.rows import execute, table

LINK_LIFETIME = timedelta(hours=24)


def issue_token(user: User, name: str = "") -> str:
    token = f"rtn_{secrets.token_urlsafe(32)}"
    ApiToken.objects.create(user=user, name=name, digest=digest_of(token))
    return token


def find_token(token: str) -> ApiToken | None:
    """Look up an active user's token. It uses plain SQL, as it runs for every request."""
    sql = f"SELECT id, user_id FROM {table(ApiToken).name} WHERE digest = %s"
    for token_id, user_id in execute(sql, [digest_of(token)]):
        for user in table(User).select("id", [user_id], "AND is_active"):
            return ApiToken(pk=token_id, user=user)
    return None


def issue_link(user: User, needs_click: bool = False) -> str:
    """Make a link that signs `user` in once, and return its path."""
    secret, now = secrets.token_urlsafe(32), timezone.now()
    SignInLink.objects.filter(expires_at__lt=now).delete()
    SignInLink.objects.create(
        user=user, digest=digest_of(secret), expires_at=now + LINK_LIFETIME, needs_click=needs_click
    )
    return f"/link/{secret}/"


def find_link(secret: str) -> SignInLink | None:
    links = SignInLink.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now())
    return links.select_related("user").filter(user__is_active=True).first()


def redeem_link(secret: str) -> User | None:
    """Spend a link, and return its user. Of two requests at once, only the one that deletes the row does."""
    link = find_link(secret)
    return link.user if link and link.delete()[0] else None


def user_of_identity(issuer: str, subject: str) -> User | None:
    if subject != storable(subject):
        return None
    identities = OidcIdentity.objects.filter(issuer=issuer, subject=subject, user__is_active=True)
    return identity.user if (identity := identities.first()) else None


def similar_username(name: str, other_than: User | None = None) -> str | None:
    """Find a user's name that is `name` in any case. SQLite's own comparison folds only ASCII."""
    names = User.objects.exclude(pk=other_than.pk if other_than and other_than.pk else 0).values_list(
        "username", flat=True
    )
    return next((each for each in names if each.casefold() == name.casefold()), None)
