"""`retinue token` and `retinue link`."""

import itertools
import sys
from typing import TYPE_CHECKING

from django.conf import settings
from django.contrib.auth import get_user_model
from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError

from config.environment import SetupError
from config.processes import startup
from config.processes.locks import last_address

if TYPE_CHECKING:
    from django.contrib.auth.models import User

ADMIN = {"is_staff": True, "is_superuser": True}


def token(username: str, admin: bool) -> None:
    user = _find_or_create_user(username, admin)
    from sessions_app.actions.accounts import issue_token

    print(issue_token(user, "Made on the command line"))


def link(username: str, admin: bool) -> None:
    print(sign_in_link(_find_or_create_user(username, admin)))


def sign_in_link(user: "User") -> str:
    from sessions_app.actions.accounts import issue_link

    return (settings.PUBLIC_URL or last_address(settings.HOME)) + issue_link(user)


def first_admin() -> "User":
    """The oldest admin, who is created if there is none. No existing user is promoted."""
    from sessions_app.actions.accounts import similar_username

    users = get_user_model().objects
    names = itertools.chain(["admin"], (f"admin{number}" for number in itertools.count(2)))
    while not (admin := users.filter(is_active=True, **ADMIN).order_by("id").first()):
        if not similar_username(name := next(names)):
            users.get_or_create(username=name, defaults={"password": make_password(None), **ADMIN})
    return admin


def _find_or_create_user(username: str, admin: bool) -> "User":
    startup.load_django()
    model = get_user_model()
    username = model.normalize_username(username)
    try:
        model(username=username).clean_fields(exclude=["password"])
    except ValidationError:
        raise SetupError("A user's name must be 1 to 150 letters, digits or any of @ . + - _") from None
    startup.prepare_database()
    from sessions_app.actions.accounts import similar_username

    if not model.objects.filter(username=username).exists() and (other := similar_username(username)):
        raise SetupError(f"The user {other} already exists: use that name, or choose another.")
    user, created = model.objects.get_or_create(username=username, defaults={"password": make_password(None)})
    if not user.is_active:
        raise SetupError(f"The user {username} is deactivated: an admin can change that at /admin/.")
    if admin:
        model.objects.filter(pk=user.pk).update(**ADMIN)
    if created:
        print(f"Created the {'admin' if admin else 'user'} {username}.", file=sys.stderr)
    return user
