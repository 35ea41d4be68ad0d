"""Retinue's settings for PostgreSQL, when a process stops or the server is restarted."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg_pool import ConnectionPool

from config.backends import SERVER_OPTIONS, database

LOCK = "SELECT name FROM rows WHERE name = %s FOR UPDATE"


def test_locks_are_freed_whether_a_process_stops_between_statements_or_while_reading(services):
    url = services.postgres.new_database()
    with contextlib.ExitStack() as stack:
        other = stack.enter_context(psycopg.connect(url, autocommit=True, options="-c lock_timeout=15s"))
        other.execute("CREATE TABLE rows (name) AS VALUES ('idle'), ('reading')")
        for name in ("idle", "reading"):
            stopped = stack.enter_context(contextlib.closing(psycopg.connect(url, options=SERVER_OPTIONS)))
            stopped.execute(LOCK, [name])
        stopped.pgconn.send_query(b"SELECT repeat('x', 1000000) FROM generate_series(1, 50)")

        for name in ("idle", "reading"):
            assert other.execute(LOCK, [name]).fetchall() == [(name,)]


@pytest.fixture
def pool(services, monkeypatch, tmp_path):
    """As Django makes it, and as full as a busy moment leaves it."""
    url = services.postgres.new_database()
    monkeypatch.setenv("RETINUE_DATABASE_URL", url)
    options = database(tmp_path)["OPTIONS"]["pool"]
    with ConnectionPool(url, check=ConnectionPool.check_connection, **options) as pool:
        for connection in [pool.getconn() for _ in range(pool.max_size)]:
            pool.putconn(connection)
        yield pool


def ask(pool):
    with pool.connection() as connection:
        return connection.execute("SELECT 1").fetchone()


def test_the_first_request_after_a_restart_gets_past_all_the_dead_connections(pool, services):
    services.postgres.stop()
    services.postgres.start()
    assert ask(pool) == (1,)


def test_one_who_waits_through_an_outage_gets_a_connection_when_it_ends(pool, services):
    services.postgres.stop()
    pool.check()
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(ask, pool)
        time.sleep(pool.reconnect_timeout + 1)
        services.postgres.start()
    assert answer.result() == (1,)
