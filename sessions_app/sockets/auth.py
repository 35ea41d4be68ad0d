"""Who is at the other end of a WebSocket, at its handshake and for as long as it stays open."""

from collections.abc import Iterable
from importlib import import_module
from typing import NamedTuple
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session as BrowserSession
from django.http import HttpRequest, parse_cookie
from django.http.request import split_domain_port, validate_host
from django.utils import timezone

from sessions_app.actions.accounts import find_token
from sessions_app.models import ApiToken


class Credential(NamedTuple):
    user_id: int
    token_id: int | None = None
    cookie: str | None = None
    password: str | None = None  # its hash, as changing it signs browsers out


def authenticate(raw_headers: Iterable[tuple[bytes, bytes]]) -> Credential | None:
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in raw_headers}
    if "authorization" in headers:
        scheme, _, secret = headers["authorization"].partition(" ")
        token = find_token(secret.strip()) if scheme.lower() == "bearer" else None
        return Credential(token.user_id, token.pk) if token else None
    cookie = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME)
    if not cookie or not _is_own_origin(headers.get("origin", ""), headers.get("host", "")):
        return None
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(cookie)
    user = get_user(request)
    return Credential(user.pk, None, cookie, user.password) if isinstance(user, User) else None


def _is_own_origin(origin: str, host: str) -> bool:
    if settings.PUBLIC_URL and origin == "{}://{}".format(*urlsplit(settings.PUBLIC_URL)[:2]):
        return True
    own = origin in (f"http://{host}", f"https://{host}") and not settings.PUBLIC_URL.startswith("https:")
    return own and validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)


def still_valid(credentials: set[Credential]) -> set[Credential]:
    users = User.objects.filter(pk__in={each.user_id for each in credentials}, is_active=True)
    passwords = dict(users.values_list("pk", "password"))
    tokens = ApiToken.objects.filter(pk__in={each.token_id for each in credentials if each.token_id})
    cookies = BrowserSession.objects.filter(
        pk__in={each.cookie for each in credentials if each.cookie}, expire_date__gt=timezone.now()
    )
    known = {*tokens.values_list("pk", flat=True), *cookies.values_list("pk", flat=True)}
    return {
        each
        for each in credentials
        if each.user_id in passwords
        and (each.token_id or each.cookie) in known
        and each.password in (None, passwords[each.user_id])
    }
