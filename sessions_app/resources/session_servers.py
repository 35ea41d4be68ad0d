"""The MCP servers that one session has beside the operator's. Only `retinue acp` gives it any."""

from datetime import timedelta

import orjson
from cryptography.fernet import InvalidToken
from django.db.models import Q
from django.utils import timezone

from sessions_app.common.strings import Json, to_json
from sessions_app.models import ACTIVE, Session
from sessions_app.models.editor_servers import EditorServers

KEPT_RUNNING = timedelta(hours=1)  # after its session has ended


def set_servers(session: Session, servers: dict[str, Json]) -> None:
    row = EditorServers(session=session)
    row.secret = to_json(servers)
    if servers:
        row.save()
    else:
        row.delete()


def servers_of(session: Session) -> dict[str, Json]:
    """Those of a session's main session by name, ready to start."""
    return _entries(row) if (row := EditorServers.objects.filter(pk=session.main_id).first()) else {}


def servers_in_use() -> list[tuple[str, Json]]:
    """The name and entry of each one that a worker should keep running."""
    in_use = Q(session__phase__in=ACTIVE) | Q(session__active_at__gt=timezone.now() - KEPT_RUNNING)
    return [server for row in EditorServers.objects.filter(in_use) for server in _entries(row).items()]


def _entries(row: EditorServers) -> dict[str, Json]:
    try:
        return orjson.loads(row.secret)
    except InvalidToken:  # the secret key has changed, and the editor gives them again at its next load
        return {}
