"""Limits on guessing passwords, counted in Redis so that they hold across processes.

A browser in which a user has signed in before has a count of its own, which no stranger can use up.
"""

import ipaddress
import secrets
from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from redis import RedisError

from sessions_app.models.accounts import digest_of
from sessions_app.store.layer import redis

WINDOW_SECONDS = 15 * 60
PER_GUESSER, PER_NAME, PER_ADDRESS = 5, 50, 100
THROTTLED = "throttled"  # the code of the error
KNOWN_BROWSER = "retinue_browser"
REMEMBERED_SECONDS = 365 * 24 * 3600


class Attempt:
    """One try at a password. `limits` has the most tries for each thing that it counts against."""

    def __init__(self, limits: dict[str, int]) -> None:
        self.limits = {f"retinue:sign-in:{digest_of(key)}": limit for key, limit in limits.items()}

    @classmethod
    def at_password_change(cls, user_id: int) -> "Attempt":
        return cls({f"signed in {user_id}": PER_GUESSER})

    @classmethod
    def at_sign_in(cls, request: HttpRequest, username: str) -> "Attempt":
        if browser := request.get_signed_cookie(KNOWN_BROWSER, None, salt=digest_of(username)):
            limits = {f"browser {browser}": PER_GUESSER}
        else:
            address, is_public = _address(request)
            limits = {f"guesser {address} {username}": PER_GUESSER, f"name {username}": PER_NAME}
            if is_public:  # a private one may be a proxy's, and so everyone's
                limits = {f"address {address}": PER_ADDRESS} | limits
        return cls(limits)

    def _is_allowed(self) -> bool:
        """Count the try. This comes before the check, so that guesses made at once are all counted."""
        return all(_count(key, 1) <= limit for key, limit in self.limits.items())

    def check(self, verify: Callable[[], object]) -> None:
        """Call `verify`, which raises ValidationError for a wrong password, if a try is left."""
        try:
            if not self._is_allowed():
                advice = _("Too many attempts. Try again in 15 minutes, or use a sign-in link.")
                raise ValidationError(advice, THROTTLED)
            verify()
            self._take_back()
        except RedisError:
            raise ValidationError(_("The server is not ready. Try again in a moment.")) from None

    def _take_back(self) -> None:
        for key in self.limits:
            _count(key, -1)


def remember_browser(response: HttpResponse, username: str) -> HttpResponse:
    response.set_signed_cookie(
        KNOWN_BROWSER,
        secrets.token_hex(16),
        salt=digest_of(username),
        max_age=REMEMBERED_SECONDS,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return response


def _count(key: str, step: int) -> int:
    with redis().pipeline() as pipeline:
        pipeline.set(key, 0, ex=WINDOW_SECONDS, nx=True)
        pipeline.incrby(key, step)
        return pipeline.execute()[-1]


def _address(request: HttpRequest) -> tuple[str, bool]:
    text = request.META.get("REMOTE_ADDR", "")
    if settings.SECURE_PROXY_SSL_HEADER:  # only the last entry is the proxy's own word
        text = request.headers.get("X-Forwarded-For", text).rpartition(",")[2].strip()
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return "", False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.packed[:8].hex(), address.is_global  # one IPv6 subscriber has a whole /64
