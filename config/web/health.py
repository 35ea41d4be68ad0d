"""`/healthz`, for load balancers and service managers."""

import os

import psutil
from django import db
from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from redis import RedisError

from sessions_app.actions import leases
from sessions_app.store.layer import redis


def healthz(request: HttpRequest) -> HttpResponse:
    """Answer 200 while this server, and the workers that its `serve` starts, can take work.

    A worker's lease is proof enough: it lapses if its loop stalls, and a worker that loses a thread ends.
    """
    try:
        redis().ping()
        workers = [worker for worker in leases.live_workers() if not leases.has_exited(worker)]
    except (RedisError, db.Error) as error:
        part = "Redis" if isinstance(error, RedisError) else "The database"
        return JsonResponse({"detail": f"{part} does not answer."}, status=503)
    own = sum(worker.machine == leases.this_machine() and _is_sibling(worker.pid) for worker in workers)
    if own < settings.EXPECTED_WORKERS:
        detail = f"Only {own} of this server's {settings.EXPECTED_WORKERS} workers are running."
        return JsonResponse({"detail": detail, "workers": len(workers)}, status=503)
    detail = "Ready." if workers else "Ready, but no worker is running, so sessions will wait."
    return JsonResponse({"detail": detail, "workers": len(workers)})


def _is_sibling(pid: int) -> bool:
    try:
        return psutil.Process(pid).ppid() == os.getppid()
    except psutil.NoSuchProcess:
        return False
