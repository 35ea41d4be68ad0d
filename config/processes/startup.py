"""What a command needs before it can work: Django, a migrated database and Redis."""

import contextlib
import fcntl
import gc
import os
import pkgutil
import time
from collections.abc import Iterator
from typing import Any

import django
from django.apps import apps
from django.conf import settings
from django.db import DatabaseError, connection

from config import environment
from config.environment import SetupError

MIGRATION_LOCK = int.from_bytes(b"retinue")
EMBEDDED_REDIS_WAIT = 5  # seconds; it is started side by side with the processes that use it


def name_settings() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"


def load_django() -> None:
    name_settings()
    with loading():
        django.setup()


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Exempt what the block imports from garbage collection, as it lives for good."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def prepare_database() -> None:
    try:
        with _migration_lock():
            if pending_migrations():
                from django.core.management import call_command

                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    except DatabaseError as error:
        raise database_problem(error) from None
    finally:
        connection.close()


def database_problem(error: Exception) -> SetupError:
    cause = " ".join(str(error).partition("\n")[0].split())
    if connection.vendor == "sqlite":
        return SetupError(f"The database {connection.settings_dict['NAME']} cannot be used ({cause}).")
    return SetupError(f"The database cannot be used ({cause}): check PostgreSQL and RETINUE_DATABASE_URL.")


def pending_migrations() -> set[tuple[str, str]]:
    """List the migrations not yet applied. It goes by file name, as Django's loader would import them all."""
    written = {
        (app.label, module.name)
        for app in apps.get_app_configs()
        for module in pkgutil.iter_modules([os.path.join(app.path, "migrations")])
    }
    if "django_migrations" not in connection.introspection.table_names():
        return written
    with connection.cursor() as cursor:
        cursor.execute("SELECT app, name FROM django_migrations")
        return written - set(cursor.fetchall())


@contextlib.contextmanager
def direct_connection() -> Iterator[Any]:
    """Connect to PostgreSQL without the pool, which would keep trying and hide why it fails."""
    import psycopg

    with (
        connection.wrap_database_errors,
        psycopg.connect(**connection.get_connection_params(), autocommit=True) as direct,
    ):
        yield direct


@contextlib.contextmanager
def _migration_lock() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with open(settings.HOME / "migrate.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    else:
        with direct_connection() as direct:
            direct.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
            yield


def require_redis(wait: float = EMBEDDED_REDIS_WAIT) -> None:
    from redis import Redis, RedisError

    deadline = time.monotonic() + wait
    while True:
        try:
            with Redis.from_url(settings.REDIS_URL, socket_connect_timeout=5, socket_timeout=5) as redis:
                redis.ping()
            return
        except (RedisError, ValueError, TypeError) as error:  # the last two for options in the URL
            if not environment.embeds_redis():
                cause = str(error).rstrip(".")
                raise SetupError(f"Redis cannot be used ({cause}): check it and RETINUE_REDIS_URL.") from None
            if time.monotonic() > deadline:
                raise SetupError("The embedded Redis is not running: start `retinue serve`.") from None
            time.sleep(0.02)
