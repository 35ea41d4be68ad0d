import os

import psutil
from django import db
from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from redis import RedisError

from sessions_app.actions import leases
from sessions_app.store.layer import redis


def healthz(request: HttpRequest) -> HttpResponse:
    """200 once this server, and the workers that its `serve` starts, can take work."""
    try:
        redis().ping()
        pids = list(leases.live_workers().filter(machine=leases.this_machine()).values_list("pid", flat=True))
    except (RedisError, db.Error) as error:
        part = "Redis" if isinstance(error, RedisError) else "The database"
        return JsonResponse({"detail": f"{part} does not answer."}, status=503)
    if sum(map(_is_sibling, pids)) < settings.EXPECTED_WORKERS:
        return JsonResponse({"detail": "The workers are starting."}, status=503)
    return JsonResponse({"detail": "Ready."})


def _is_sibling(pid: int) -> bool:
    try:
        return psutil.Process(pid).ppid() == os.getppid()
    except psutil.NoSuchProcess:
        return False
