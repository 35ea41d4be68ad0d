"""Who may put which hosts on a session's list."""

from collections.abc import Sequence

from django.conf import settings
from django.contrib.auth.models import User

from sessions_app.common.errors import Forbidden, Rejected
from sessions_app.common.hosts import normal_entries, private_entries
from sessions_app.models import Mode


def checked_entries(user: User, mode: str, entries: Sequence[str], already: Sequence[str] = ()) -> list[str]:
    """The entries as they are stored. Those that are `already` on the list may stay, whoever allowed them."""
    try:
        normal = normal_entries(entries)
    except ValueError as error:
        raise Rejected(f"{error}.") from None
    private = private_entries(entry for entry in normal if entry not in already)
    if private and mode == Mode.CLOUD and not user.is_staff:
        raise Forbidden(f"Only an admin may allow a private or loopback address, such as {private[0]}.")
    return normal


def all_allowed(session_hosts: list[str]) -> list[str]:
    """A session's entries, after those in RETINUE_ALLOWED_HOSTS."""
    return [*settings.OPERATOR_HOSTS, *session_hosts]
