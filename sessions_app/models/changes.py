from django.db import models

from .fields import Text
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

    objects = FamilyQuerySet.as_manager()
