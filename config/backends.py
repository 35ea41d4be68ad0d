"""The database and Redis that the environment names."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from config import environment
from config.environment import SetupError

SQLITE_FILE = "retinue.sqlite3"
DATABASE_EXAMPLE = "postgres://USER:PASSWORD@HOST:5432/NAME"
SERVER_OPTIONS = (
    # A frozen worker's row locks must be gone by the time that another takes its sessions over.
    "-c idle_in_transaction_session_timeout=6s "
    # One that stops halfway through a large result, or whose machine is lost, is not idle.
    "-c tcp_user_timeout=6s -c tcp_keepalives_idle=5 -c tcp_keepalives_interval=1 "
    # A plan kept from when the tables were small would scan them whole all through a fan-out.
    "-c plan_cache_mode=force_custom_plan"
)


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


def _postgres(url: str) -> dict[str, Any]:
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict
    from psycopg_pool import ConnectionPool
    from psycopg_pool.base import AttemptWithBackoff

    try:
        given = conninfo_to_dict(url)
        name = given.pop("dbname")
    except (ProgrammingError, KeyError):
        raise SetupError(f"RETINUE_DATABASE_URL must look like {DATABASE_EXAMPLE}.") from None
    # After a restart the pool would sleep 1, 2, 4 ... seconds between the dead connections that it drops.
    AttemptWithBackoff.INITIAL_DELAY, AttemptWithBackoff.DELAY_BACKOFF = 0.1, 1
    # Having given up, it would leave those who wait to time out. `check` makes it try again.
    reconnecting = {"reconnect_timeout": 0.5, "reconnect_failed": ConnectionPool.check}
    size = max(8, environment.count("RETINUE_DATABASE_CONNECTIONS") or 16)
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": name,
        **{part.upper(): given.pop(part, "") for part in ("user", "password", "host", "port")},
        "CONN_HEALTH_CHECKS": True,
        "OPTIONS": {
            "pool": {"min_size": 2, "max_size": size, "timeout": 10, **reconnecting},
            "server_side_binding": True,
            "prepare_threshold": 5,
            "connect_timeout": 5,
            "tcp_user_timeout": 15_000,
            "keepalives_idle": 15,
            "application_name": "retinue",
            **given,
            "options": f"{SERVER_OPTIONS} {given.get('options', '')}".strip(),
        },
    }


def redis_number(url: str) -> int:
    parts = urlsplit(url)
    in_path = "" if parts.scheme == "unix" else parts.path.strip("/")
    number = parse_qs(parts.query).get("db", [in_path or "0"])[0]
    if not number.isdecimal():
        raise SetupError(
            "RETINUE_REDIS_URL must end with the number of a database, as in redis://HOST:6379/0."
        )
    return int(number)
