"""The database and Redis that the environment names."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from config import environment
from config.environment import SetupError

SQLITE_FILE = "retinue.sqlite3"
DATABASE_EXAMPLE = "postgres://USER:PASSWORD@HOST:5432/NAME"


def database(home: Path) -> dict[str, Any]:
    if environment.url("RETINUE_DATABASE_URL", "postgres", "postgresql", example=DATABASE_EXAMPLE):
        return _postgres(environment.text("RETINUE_DATABASE_URL"))
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": home / SQLITE_FILE,
        "CONN_MAX_AGE": None,  # opening one costs more than most requests
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        },
    }


def pool_size() -> int:
    """The most connections that one process opens to PostgreSQL."""
    return max(8, environment.count("RETINUE_DATABASE_CONNECTIONS") or 16)


def _postgres(url: str) -> dict[str, Any]:
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict
    from psycopg_pool import ConnectionPool

    from config.postgres.connections import WatchedConnection

    try:
        given = conninfo_to_dict(url)
        name = given.pop("dbname")
    except (ProgrammingError, KeyError):
        raise SetupError(f"RETINUE_DATABASE_URL must look like {DATABASE_EXAMPLE}.") from None
    # The pool waits ever longer between attempts to connect. So it is told to give up after half
    # a second, and `check` then makes it start again.
    retry = {"reconnect_timeout": 0.5, "reconnect_failed": ConnectionPool.check}
    return {
        "ENGINE": "config.postgres",
        "NAME": name,
        **{part.upper(): given.pop(part, "") for part in ("user", "password", "host", "port")},
        "OPTIONS": {
            "pool": {"min_size": 2, "max_size": pool_size(), "connection_class": WatchedConnection, **retry},
            "server_side_binding": True,
            "prepare_threshold": 5,
            "connect_timeout": 3,
            "tcp_user_timeout": 15_000,
            "keepalives_idle": 15,
            "application_name": "retinue",
            **given,
        },
    }


def redis_number(url: str) -> int:
    """Which of Redis's numbered databases the URL names."""
    parts = urlsplit(url)
    in_path = "" if parts.scheme == "unix" else parts.path.strip("/")
    number = parse_qs(parts.query).get("db", [in_path or "0"])[0]
    if not number.isdecimal():
        raise SetupError(
            "RETINUE_REDIS_URL must end with the number of a database, as in redis://HOST:6379/0."
        )
    return int(number)
