"""Deletes old sessions and expired rows, for `retinue prune`."""

import sys
from datetime import timedelta

from django.contrib.sessions.models import Session as BrowserSession
from django.db import connection, transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from sessions_app.actions import requests
from sessions_app.common.errors import NotFound
from sessions_app.models import Briefing, Session, SessionType, SignInLink
from sessions_app.models.session import ACTIVE
from sessions_app.workspace.types import WorkspaceError


def stale_sessions(days: int) -> QuerySet[Session]:
    """Main sessions in which nothing runs or has happened for that long, side tasks included."""
    in_use = Q(phase__in=ACTIVE) | Q(active_at__gt=timezone.now() - timedelta(days=days))
    children = Session.objects.filter(in_use, parent=OuterRef("pk"))
    return Session.objects.filter(~in_use, ~Exists(children), type=SessionType.MAIN)


def delete_stale_sessions(days: int) -> int:
    deleted = 0
    for pk in list(stale_sessions(days).values_list("pk", flat=True)):
        # Asked again, as it may have had a message since the list was made.
        if session := stale_sessions(days).filter(pk=pk).first():
            try:
                requests.delete(session)
            except NotFound:
                continue
            except (OSError, WorkspaceError) as error:  # its rows go first, so only files are left
                print(f"Some files of session {pk} could not be removed: {str(error)!r}", file=sys.stderr)
            deleted += 1
    return deleted


def delete_leftovers() -> None:
    """Delete expired links and sign-ins, and the prompts that no session uses."""
    now = timezone.now()
    SignInLink.objects.filter(expires_at__lt=now).delete()
    BrowserSession.objects.filter(expire_date__lt=now).delete()
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":  # a worker may be about to commit a new use of an old briefing
            cursor.execute(f"LOCK TABLE {Briefing._meta.db_table} IN EXCLUSIVE MODE")
        Briefing.objects.exclude(pk__in=Session.objects.values("briefing").distinct()).delete()
