"""django-rq's views, less those that change things: the database decides what runs, not the jobs."""

import contextlib
from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django_rq import stats_views, views
from django_rq.models import Dashboard
from django_rq.urls import get_admin_urlpatterns
from redis import RedisError
from rq import Worker

from sessions_app.jobs.rq_records import forget_worker
from sessions_app.store.counts import running_workers
from sessions_app.store.outbox import QUEUES, queue

from .base import AdminPage

HOME = "admin:django_rq_home"
SHOWN = (
    stats_views.stats,
    views.jobs,
    views.started_jobs,
    views.job_detail,
    views.workers,
    views.worker_details,
)
NOT_OFFERED = "Retinue keeps no ended jobs, and a job cannot be changed. Cancel or retry its session instead."


def forget_dead_workers() -> set[str]:
    """Remove dead workers from RQ's records, as the last to die leaves its own. Returns the living's keys."""
    # Redis first: a worker has its lease before RQ knows of it.
    keys = {key for name in QUEUES for key in Worker.all_keys(queue=queue(name))}
    prefix = Worker.redis_worker_namespace_prefix
    alive = {prefix + name for name in running_workers()}
    for key in keys - alive:
        forget_worker(key.removeprefix(prefix))
    return keys & alive


@admin.register(Dashboard)
class QueueAdmin(AdminPage):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_urls(self) -> list[URLPattern]:
        listed = path("", self._guarded(stats_views.stats), name="django_rq_dashboard_changelist")
        return [*get_admin_urlpatterns("django_rq_", self._guarded), listed]

    def _guarded(self, view: Callable[..., HttpResponse]) -> Callable[..., Any]:
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponse:
            request.current_app = self.admin_site.name
            if view not in SHOWN:
                messages.warning(request, NOT_OFFERED)
                return redirect(HOME)
            if kwargs.get("queue_index", 0) >= len(QUEUES):
                raise Http404
            try:
                workers = forget_dead_workers()
                if "key" in kwargs and kwargs["key"] not in workers:
                    messages.info(request, "That worker is gone.")
                    return redirect(HOME)
                with contextlib.suppress(NotImplementedError):  # django-rq's, if a job ends as it is listed
                    return view(request, **kwargs)
                return view(request, **kwargs)
            except Http404:
                messages.info(request, "That job has ended: its session has parked, ended or moved on.")
                return redirect(HOME)
            except RedisError:
                return self.page(request, "redis_down", opts=None, title="Queues")

        return self.admin_site.admin_view(guarded)
