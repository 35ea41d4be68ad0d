"""Django's PostgreSQL backend, changed to recover from an outage at once and to fail fast during one."""

import time
from typing import Any

from django.db.backends.postgresql import base
from psycopg import IsolationLevel, OperationalError
from psycopg_pool import ConnectionPool

from .connections import WatchedConnection

LONGEST_WAIT_SECONDS = 10  # for a connection, while all are in use
OUTAGE_WAIT_SECONDS = 8  # from the start of an outage, which is enough for a restart
SHORTEST_WAIT_SECONDS = 0.25


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """Take a connection that works from the pool."""
        pool: ConnectionPool | None = self.pool
        if not pool:
            return super().get_new_connection(conn_params)
        self.isolation_level = IsolationLevel.READ_COMMITTED
        pool.open()
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while True:
            if failing_since := WatchedConnection.failing_since:
                deadline = min(deadline, failing_since + OUTAGE_WAIT_SECONDS)
            connection = pool.getconn(max(SHORTEST_WAIT_SECONDS, deadline - time.monotonic()))
            try:
                pool.check_connection(connection)
                return connection
            except OperationalError:
                # What ended this one has ended the idle ones too, and each would take as long to find out.
                pool.drain()
                connection.close()
                pool.putconn(connection)
                if time.monotonic() > deadline:
                    raise
