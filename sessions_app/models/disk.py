"""How much disk a user may have, and how much each of their workspaces takes."""

from django.conf import settings
from django.db import models


class DiskQuota(models.Model):
    """Takes the place of the server's default for one user."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True)
    gibibytes = models.FloatField()


class WorkspaceSize(models.Model):
    """The last measurement of a workspace that Retinue made, with its history and private copies."""

    session = models.OneToOneField("Session", models.CASCADE, primary_key=True, related_name="workspace_size")
    bytes = models.BigIntegerField()
    measured_at = models.DateTimeField()  # when the measurement began
