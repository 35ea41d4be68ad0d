"""PostgreSQL frees the row locks of a process that has stopped inside a transaction."""

import contextlib

import psycopg

from config.backends import SERVER_OPTIONS

LOCK = "SELECT name FROM rows WHERE name = %s FOR UPDATE"


def test_whether_it_stopped_between_statements_or_while_reading_a_result(services):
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
