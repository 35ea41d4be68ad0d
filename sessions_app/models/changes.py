from collections import defaultdict
from operator import itemgetter
from typing import Any, NamedTuple

from django.db import models

from sessions_app.workspace.types.changes import Totals

from .fields import JsonText, Text
from .rewinds import Rewind
from .session import FamilyQuerySet, Session


class FileChange(models.Model):
    """The net of what one session did to one path."""

    class Type(models.TextChoices):
        CREATED = "CREATED"
        MODIFIED = "MODIFIED"
        DELETED = "DELETED"

    session = models.ForeignKey(Session, models.CASCADE, related_name="file_changes")
    root = models.ForeignKey(Session, models.CASCADE, related_name="+")
    path = Text()
    type = models.CharField(max_length=8, choices=Type)
    lines_added = models.IntegerField()
    lines_deleted = models.IntegerField()
    diff = Text()
    uncertain = models.BooleanField(default=False)
    unmerged = models.BooleanField(default=False)  # it is in a private copy or on a branch
    detail = models.CharField(max_length=16, default="")  # why there is no diff: a ChangeDetail
    family: JsonText[Totals | None] = JsonText(null=True)  # as of this row's last change

    objects = FamilyQuerySet.as_manager()


class Undo(models.Model):
    """An undo that has not been redone."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="undos")
    root = models.ForeignKey(Session, models.CASCADE, related_name="+")
    key = models.CharField(max_length=64)  # by which the workspace knows it; empty if no file changed
    rewind = models.ForeignKey(Rewind, models.CASCADE, null=True, related_name="+")  # that it is part of

    objects = FamilyQuerySet.as_manager()


class NetChange(NamedTuple):
    """The net of what a session and its subagents did to one path."""

    path: str
    type: str
    added: int
    deleted: int


def net_changes_of(session: Session) -> list[NetChange]:
    """Return the paths that differ because of the session or its subagents, in order."""
    columns = ("path", "type", "lines_added", "lines_deleted", "unmerged", "family")
    by_path = defaultdict(list)
    for row in FileChange.objects.of_family(session).values_list(*columns, named=True):
        by_path[row.path].append(row)
    nets = (_net_of(path, rows, session.root_id == session.pk) for path, rows in sorted(by_path.items()))
    return [net for net in nets if net.type != "NONE"]


def _net_of(path: str, rows: list[Any], is_whole_family: bool) -> NetChange:
    """Use the workspace's totals. Rows that have none, being unmerged or from release 0.1.0, are added up."""
    totals = [row.family for row in rows if not row.unmerged]
    if totals and all(totals) and is_whole_family:
        if (latest := max(totals, key=itemgetter("as_of")))["type"] != "NONE":
            return NetChange(path, latest["type"], latest["lines_added"], latest["lines_deleted"])
        rows = [row for row in rows if row.unmerged]
    if not rows:
        return NetChange(path, "NONE", 0, 0)
    kind = "DELETED" if rows[-1].type == "DELETED" else "CREATED" if rows[0].type == "CREATED" else "MODIFIED"
    return NetChange(path, kind, sum(row.lines_added for row in rows), sum(row.lines_deleted for row in rows))
