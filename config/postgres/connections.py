"""Connections to PostgreSQL that carry Retinue's settings, and that never wait for ever on a silent server.

TCP's own timeouts are not enough. A proxy or a frozen server still acknowledges packets, and a slow
statement is just as silent as a lost one. So a connection that hears nothing asks over a second one
whether its statement is still running.
"""

import time
from collections.abc import Generator
from typing import Any, ClassVar, Self

import psycopg

ASK_AFTER_SECONDS = 2
GIVE_UP_SECONDS = 5  # with no data, and no word that the statement is running
SERVER_SETTINGS = {
    # A frozen worker's row locks must be gone by the time that another takes its sessions over.
    "idle_in_transaction_session_timeout": "6s",
    # One that stops halfway through a large result, or whose machine is lost, is not idle.
    "tcp_user_timeout": "6s",
    "tcp_keepalives_idle": "5",
    "tcp_keepalives_interval": "1",
    # A plan kept from when the tables were small would scan them whole all through a fan-out.
    "plan_cache_mode": "force_custom_plan",
    # Compiling takes a fifth of a second, and is set off by estimates for statements that take far less.
    "jit": "off",
}
# PgBouncer refuses settings in the request to connect. Any that the operator's URL gives there still win.
_APPLY_SETTINGS = """
    SELECT pg_backend_pid(), count(set_config(name, wanted.value, false))
    FROM unnest(%s::text[], %s::text[]) AS wanted (name, value) JOIN pg_settings USING (name)
    WHERE source <> 'client'
"""
_IS_RUNNING = """
    SELECT FROM pg_stat_activity
    WHERE pid = %s AND state NOT LIKE 'idle%%' AND wait_event_type IS DISTINCT FROM 'Client'
"""


class TimedConnection(psycopg.Connection[Any]):
    """Closes itself, and raises OperationalError, when the server has been silent for too long."""

    give_up_seconds = ASK_AFTER_SECONDS

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        """Run one exchange with the server. psycopg resumes `gen` ten times a second, even with no data."""
        return super().wait(self._timed(gen), *args, **options)

    def is_statement_running(self) -> bool:
        return False

    def note_silence(self, since: float) -> None:
        """Called before the connection is given up."""

    def _timed(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        try:
            wanted = next(exchange)
            heard_at = asked_at = time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard_at = asked_at = time.monotonic()
                elif time.monotonic() > heard_at + self.give_up_seconds:
                    self.note_silence(heard_at)
                    self.pgconn.finish()
                    raise psycopg.OperationalError("the server has stopped answering")
                elif time.monotonic() > asked_at + ASK_AFTER_SECONDS:
                    is_running, asked_at = self.is_statement_running(), time.monotonic()
                    heard_at = asked_at if is_running else heard_at
                wanted = exchange.send(ready)
        except StopIteration as finished:
            return finished.value


class WatchedConnection(TimedConnection):
    """A connection of the pool, which waits for as long as the server says that its statement runs."""

    give_up_seconds = GIVE_UP_SECONDS
    failing_since: ClassVar[float | None] = None  # when this process's present outage began, if there is one
    _backend_pid = 0  # PostgreSQL's own, as the one in the handshake may be a proxy's
    _address: tuple[str, dict[str, Any]]

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        """Connect, and apply SERVER_SETTINGS. `options` must include `autocommit`."""
        began = time.monotonic()
        try:
            connection = super().connect(conninfo, **options)
            applied = connection.execute(_APPLY_SETTINGS, [[*SERVER_SETTINGS], [*SERVER_SETTINGS.values()]])
        except psycopg.OperationalError:
            WatchedConnection.failing_since = cls.failing_since or began
            raise
        [(connection._backend_pid, _)] = applied
        connection._address = conninfo, options
        WatchedConnection.failing_since = None
        return connection

    def is_statement_running(self) -> bool:
        if not self._backend_pid:
            return False
        conninfo, options = self._address
        try:
            with TimedConnection.connect(conninfo, **options) as second:
                return bool(second.execute(_IS_RUNNING, [self._backend_pid]).rowcount)
        except psycopg.OperationalError:
            return False

    def note_silence(self, since: float) -> None:
        WatchedConnection.failing_since = self.failing_since or since
