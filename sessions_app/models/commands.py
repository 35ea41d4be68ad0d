from django.db import models
from django.db.models import Q
from django.utils import timezone

from sessions_app.workspace.types.outcomes import process_id_of

from .fields import Text
from .session import FamilyQuerySet, Session


class Command(models.Model):
    """A command that is running, or a background process. A row for any other goes when its call ends.

    A worker or runner kills a background process whose row is gone, or has an `ending`.
    """

    session = models.ForeignKey(Session, models.CASCADE, related_name="commands")
    root = models.ForeignKey(Session, models.CASCADE, related_name="+")
    key = models.CharField(max_length=100, unique=True)  # of the call that started it
    call_id = Text()
    text = Text()  # its beginning
    started_at = models.DateTimeField(default=timezone.now)
    last_output = Text(default="")
    host = models.CharField(max_length=100, default="")  # the worker or runner that runs it
    machine = Text(default="")  # the host's
    yields_to_messages = models.BooleanField(default=False)  # a user's message moves it to the background
    in_background = models.BooleanField(default=False)
    ending = Text(default="")  # how a background process ended, in words that follow "it"
    told = models.BooleanField(default=False)  # its agent knows of that

    objects = FamilyQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["machine"], condition=Q(ending=""), name="command_running")]

    @property
    def process_id(self) -> str:
        return process_id_of(self.key)
