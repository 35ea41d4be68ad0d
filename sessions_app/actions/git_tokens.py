"""A user's tokens for forges, and finding the one for a repository."""

import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

from cryptography.fernet import InvalidToken
from django.contrib.auth.models import User
from django.utils import timezone

from sessions_app.common.errors import Conflict, NotFound, Rejected, TooMany
from sessions_app.forges.remotes import TOKEN_USER, Forge, Remote, origin_of, parse_remote, usual_forge
from sessions_app.models.repositories import GitToken
from sessions_app.models.services import HoldsSecret

MOST_TOKENS = 50
MOST_TRANSFERS = 3  # of one user, in one web process
_transfers: Counter[int] = Counter()
_counting = threading.Lock()


def save_token(user: User, host: str, token: str, forge: Forge | None = None) -> GitToken:
    """Store a token for a host, in place of any that it had. A host with no scheme means https."""
    host, token = host.strip(), token.strip()
    try:
        origin = origin_of(host if "://" in host else f"https://{host}")
    except ValueError as error:
        raise Rejected(f"The host is not valid: {error}.") from None
    if not re.fullmatch(r"[!-~]{1,2000}", token):
        raise Rejected("The token must be 1 to 2,000 ASCII characters, with no spaces.")
    if GitToken.objects.filter(user=user).exclude(origin=origin).count() >= MOST_TOKENS:
        raise Conflict(f"You have {MOST_TOKENS} git tokens. Remove one first.")
    sealed = GitToken()
    sealed.secret = token
    fields = {"sealed": sealed.sealed, "forge": forge or usual_forge(origin), "created_at": timezone.now()}
    return GitToken.objects.update_or_create(user=user, origin=origin, defaults=fields)[0]


def remove_token(user: User, token_id: int) -> None:
    if not (0 < token_id < 2**63 and GitToken.objects.filter(user=user, pk=token_id).delete()[0]):
        raise NotFound("No such git token.")


def remote_for(user: User, url: str) -> Remote:
    """The repository at `url`, with the login in that URL, or else the user's token for its origin."""
    remote = parse_remote(url, is_admin=user.is_staff)
    token = remote.is_web and GitToken.objects.filter(user=user, origin=origin_of(remote.url)).first()
    if not token:
        return remote
    login = remote.login or f"{TOKEN_USER}:{secret_of(token)}"
    return replace(remote, login=login, forge=cast(Forge, token.forge))


def secret_of(row: HoldsSecret) -> str:
    try:
        return row.secret
    except InvalidToken:
        raise Conflict(f"The server's secret key has changed. Give the login for {row} again.") from None


@contextmanager
def transfer_slot(user: User) -> Iterator[None]:
    """Count a clone or a push while it runs, as each holds a thread that all users share."""
    with _counting:
        if _transfers[user.pk] >= MOST_TRANSFERS:
            raise TooMany(f"You have {MOST_TRANSFERS} clones or pushes under way. Wait for one to end.")
        _transfers[user.pk] += 1
    try:
        yield
    finally:
        with _counting:
            _transfers[user.pk] -= 1
