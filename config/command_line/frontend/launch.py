"""Starts what a front end needs before it can use Django, and decides where its agents will run."""

import contextlib
import os
import secrets
import threading
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import TYPE_CHECKING

from config import environment
from config.environment import SetupError
from config.processes import startup
from config.processes.child import stop
from config.processes.embedded_redis import EmbeddedRedis
from config.processes.supervisor import raise_open_file_limit
from sessions_app.common import outbound
from sessions_app.common.errors import Rejected

if TYPE_CHECKING:
    from .runtime import Runtime

SILENT_WORKER = timedelta(seconds=8)


@contextlib.contextmanager
def launched(
    username: str | None, *, prefers_server: bool, starts_in: str | None = None
) -> Iterator["Runtime"]:
    """Give a runtime with a worker of its own, in this process, unless a running server is preferred.

    `starts_in` is the folder of a session that will be started at once.
    """
    # The settings name this process's queues, so this is decided before they are loaded.
    uses_server = prefers_server and server_is_running()
    os.environ["RETINUE_TIED_WORKER"] = "" if uses_server else f"run-{os.getpid()}-{secrets.token_hex(3)}"
    os.environ.setdefault("RETINUE_LOG_LEVEL", "ERROR")  # the front end says the rest
    raise_open_file_limit()
    redis = [EmbeddedRedis(environment.home())] if environment.embeds_redis() else []
    try:
        for child in redis:
            child.launch()
        startup.name_settings()
        with contextlib.nullcontext() if uses_server else _slow_preparations(starts_in):
            startup.load_django()
        startup.prepare_database()
        with startup.loading():
            from .runtime import Runtime
            from .session_choice import acting_admin
        yield Runtime(acting_admin(username), redis, hands_over=prefers_server)
    except Rejected as error:
        raise SetupError(str(error)) from None
    finally:
        stop(redis, 0)


@contextlib.contextmanager
def _slow_preparations(starts_in: str | None) -> Iterator[None]:
    """Start what a worker needs that leaves the interpreter free, so that it runs beside the block."""
    with startup.loading():
        from sessions_app.resources.server_folders import open_workspace
        from sessions_app.workspace.git import status
        from sessions_app.workspace.sandbox import bubblewrap

    (importing := threading.Thread(target=_load_certificates, name="certificates", daemon=True)).start()
    threading.Thread(target=bubblewrap.is_available, name="probe", daemon=True).start()
    if starts_in:
        status.read_ahead(open_workspace(starts_in).folder)
    yield
    importing.join()  # two threads that import parts of one package can each find the other's half done


def _load_certificates() -> None:
    import_module("aiohttp")  # which reads them for itself
    with contextlib.suppress(outbound.BadCertificates):  # the first request reports that
        outbound.tls_context()


def server_is_running() -> bool:
    """Whether a worker that takes anyone's sessions has just reported to RQ."""
    from redis import Redis, RedisError
    from redis.backoff import NoBackoff
    from redis.retry import Retry
    from rq import Queue, Worker

    options = {"socket_connect_timeout": 5, "socket_timeout": 5, "retry": Retry(NoBackoff(), 0)}
    try:
        with Redis.from_url(environment.redis_url(), **options) as redis:
            workers = Worker.all(queue=Queue("main", connection=redis))
    except (RedisError, ValueError, TypeError):  # `require_redis` reports these, if they last
        return False
    recently = datetime.now(UTC) - SILENT_WORKER
    return any(worker.last_heartbeat and worker.last_heartbeat > recently for worker in workers)


def workspace_folder(named: str | None) -> str:
    folder = os.path.realpath(os.path.expanduser(named or "."))
    if not os.path.isdir(folder):
        raise SetupError(f"The workspace {named} is not a folder.")
    return folder
