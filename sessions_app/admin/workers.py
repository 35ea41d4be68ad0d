"""The list of workers, from their leases."""

from django.contrib import admin
from django.db.models import F, Func, IntegerField, OuterRef, Q, QuerySet, Subquery
from django.http import HttpRequest

from sessions_app.common.strings import Json, counted
from sessions_app.models import Session, Worker
from sessions_app.store.counts import running_workers

from . import cells
from .base import Record


@admin.register(Worker)
class WorkerAdmin(Record):
    list_display = ("name", "lease", "holds", "host", "pid", "started", "last_heartbeat")
    ordering = ("started_at",)
    actions = None

    def get_queryset(self, request: HttpRequest) -> QuerySet[Worker]:
        count = Func(F("id"), function="COUNT", output_field=IntegerField())
        held = Subquery(Session.objects.filter(worker=OuterRef("name")).values(count=count))
        live = Q(name__in=running_workers())
        return super().get_queryset(request).annotate(held=held, live=live)

    def lease(self, worker: Worker) -> str:
        return cells.badge("LIVE" if worker.live else "LOST")  # type: ignore[attr-defined]

    def holds(self, worker: Worker) -> str:
        held = counted(worker.held, "session")  # type: ignore[attr-defined]
        return cells.link(cells.list_url(Session, worker=worker.name), held)

    def host(self, worker: Worker) -> str:
        return worker.machine.partition(" ")[0]

    def started(self, worker: Worker) -> str:
        return cells.moment(worker.started_at)

    def last_heartbeat(self, worker: Worker) -> str:
        return cells.ago(worker.beat_at)

    def describe(self, request: HttpRequest, worker: Worker) -> Json:
        facts = {
            "Lease": self.lease(worker),
            "Holds": self.holds(worker),
            "Host": self.host(worker),
            "Process id": str(worker.pid),
            "Started": self.started(worker),
            "Last heartbeat": self.last_heartbeat(worker),
        }
        return {"facts": facts, "live": True}
