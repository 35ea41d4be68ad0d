"""Signing in through an OpenID Connect provider, with the authorization code flow and PKCE."""

import logging
from functools import cache
from typing import Any

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from sessions_app.actions.accounts import user_of_identity

from .sign_in import absolute_url, refuse_sign_in, signed_in_as

logger = logging.getLogger(__name__)
NEXT_PAGE = "page_after_sign_in"
TIMEOUT_SECONDS = 10


@never_cache
@require_GET
def start(request: HttpRequest) -> HttpResponse:
    """Send the browser to the provider."""
    client = _client()
    request.session[NEXT_PAGE] = request.GET.get("next", "")
    try:
        return client.authorize_redirect(request, absolute_url(request, reverse("oidc_callback")))
    except _failures() as error:
        return _failed(request, error)


@never_cache
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    """Sign in the user whom an admin has tied to the provider's issuer and subject. No other claim counts."""
    client, provider = _client(), settings.OIDC
    required = {"iss": provider.issuer, "aud": provider.client_id}
    checks = {claim: {"essential": True, "value": value} for claim, value in required.items()}
    try:
        subject = str(client.authorize_access_token(request, claims_options=checks)["userinfo"]["sub"])
    except _failures() as error:
        return _failed(request, error)
    if user := user_of_identity(provider.issuer, subject):
        return signed_in_as(request, user, request.session.pop(NEXT_PAGE, ""))
    logger.info("The subject %r is no active user's, so it was not signed in.", subject[:255])
    problem = _("That account may not sign in here. An admin can allow it, and will need this subject:")
    return refuse_sign_in(request, problem, subject=subject)


def _failed(request: HttpRequest, error: Exception) -> HttpResponse:
    logger.warning("A sign-in through %s failed: %.300r", settings.OIDC.issuer, error)
    problem = _("Signing in with %(name)s failed. Try again. The server's log has the cause.")
    return refuse_sign_in(request, problem % {"name": settings.OIDC.name})


def _failures() -> tuple[type[Exception], ...]:
    from authlib.common.errors import AuthlibBaseError
    from joserfc.errors import JoseError

    # The last four are for a provider that cannot be reached, or whose answer lacks a part.
    return AuthlibBaseError, JoseError, OSError, ValueError, KeyError, RuntimeError


def _client() -> Any:
    if not settings.OIDC:
        raise Http404
    return _client_for(settings.OIDC.issuer, settings.OIDC.client_id, settings.OIDC.client_secret)


@cache
def _client_for(issuer: str, client_id: str, client_secret: str) -> Any:
    from authlib.integrations.django_client import OAuth  # most servers have no provider

    return OAuth().register(
        "provider",
        issuer=issuer,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_id=client_id,
        client_secret=client_secret or None,
        client_kwargs={
            "scope": "openid",
            "code_challenge_method": "S256",
            "default_timeout": TIMEOUT_SECONDS,
        },
    )
