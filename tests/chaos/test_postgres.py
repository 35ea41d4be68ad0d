"""Retinue on a PostgreSQL that is restarted, goes silent or is behind PgBouncer."""

import asyncio
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import psycopg
import pytest
from django.db.utils import ConnectionHandler

from config.backends import database
from config.postgres import connections
from config.postgres.connections import WatchedConnection
from tests.chaos.proxies import SilenceableProxy, pgbouncer
from tests.support.product import Client, eventually
from tests.support.scripts import lead, script, spawn
from tests.support.serving import serving

LOCK = "SELECT name FROM rows WHERE name = %s FOR UPDATE"


def test_locks_are_freed_whether_a_process_stops_between_statements_or_while_reading(services):
    url = services.postgres.new_database()
    with contextlib.ExitStack() as stack:
        other = stack.enter_context(psycopg.connect(url, autocommit=True, options="-c lock_timeout=15s"))
        other.execute("CREATE TABLE rows (name) AS VALUES ('idle'), ('reading')")
        for name in ("idle", "reading"):
            stopped = stack.enter_context(contextlib.closing(WatchedConnection.connect(url, autocommit=True)))
            stopped.execute("BEGIN")
            stopped.execute(LOCK, [name])
        stopped.pgconn.send_query(b"SELECT repeat('x', 1000000) FROM generate_series(1, 50)")

        for name in ("idle", "reading"):
            assert other.execute(LOCK, [name]).fetchall() == [(name,)]


def test_a_setting_in_the_url_wins(services):
    url = f"{services.postgres.new_database()}?options=-c%20tcp_keepalives_idle%3D77"
    with WatchedConnection.connect(url, autocommit=True) as connection:
        shown = [
            connection.execute(f"SHOW {name}").fetchone()
            for name in ("tcp_keepalives_idle", "plan_cache_mode")
        ]
    assert shown == [("77",), ("force_custom_plan",)]


def test_a_slow_statement_is_not_taken_for_silence(services, monkeypatch):
    monkeypatch.setattr(connections, "ASK_AFTER_SECONDS", 0.1)
    monkeypatch.setattr(WatchedConnection, "give_up_seconds", 1)
    with WatchedConnection.connect(services.postgres.new_database(), autocommit=True) as connection:
        assert connection.execute("SELECT 1 FROM pg_sleep(2)").fetchone() == (1,)


@pytest.fixture
def backend(services, monkeypatch, tmp_path, django_db_blocker):
    """Retinue's database backend, with a pool as full as a busy moment leaves it."""
    monkeypatch.setenv("RETINUE_DATABASE_URL", services.postgres.new_database())
    backend = ConnectionHandler({"default": {}, "other": database(tmp_path)})["other"]
    backend.inc_thread_sharing()
    backend.pool.open()
    for connection in [backend.pool.getconn() for _ in range(backend.pool.max_size)]:
        backend.pool.putconn(connection)
    with django_db_blocker.unblock():
        yield backend
    backend.close()
    backend.close_pool()


def ask(backend):
    with backend.cursor() as cursor:
        cursor.execute("SELECT 1")
        return cursor.fetchone()


def test_the_first_request_after_a_restart_gets_past_all_the_dead_connections(backend, services):
    services.postgres.stop()
    services.postgres.start()
    assert ask(backend) == (1,)


def test_one_who_waits_through_an_outage_gets_a_connection_when_it_ends(backend, services):
    services.postgres.stop()
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(ask, backend)
        time.sleep(backend.pool.reconnect_timeout + 1)
        services.postgres.start()
    assert answer.result() == (1,)


async def test_silent_connections_give_503_and_are_replaced(services, model, tmp_path):
    variables = services.fresh()
    async with SilenceableProxy(services.postgres.port) as proxy:
        variables["RETINUE_DATABASE_URL"] = proxy.reroute(variables["RETINUE_DATABASE_URL"])
        async with serving(tmp_path, model, **variables) as server:
            client = Client(server, await server.token("bo"))
            assert await client.ask("Hello") == "ok"

            async def status(path, **options):
                async with aiohttp.request("GET", server.url + path, **options) as response:
                    return response.status

            proxy.go_silent()
            asked = [status("/healthz"), status("/", cookies={"retinue_session": "x" * 32})]
            asked += [client.status("POST", "/sessions") for _ in range(20)]
            async with asyncio.timeout(25):
                assert set(await asyncio.gather(*asked)) == {503}

            async def is_healthy():
                return await status("/healthz") == 200

            proxy.serve_new_connections()  # those that were open stay silent for good
            await eventually(is_healthy, 40)
            assert await client.ask("Hello") == "ok"
            await client.close()
            assert "Traceback" not in server.log.read_text()


@pytest.mark.database
async def test_it_works_behind_pgbouncer_in_session_mode(services, model, tmp_path):
    variables = services.fresh()
    script(model, "child")
    lead(model, spawn("child"))
    async with pgbouncer(variables["RETINUE_DATABASE_URL"]) as url:
        for _ in range(2):  # the second time, PgBouncer hands out connections that have been used
            async with serving(tmp_path, model, **variables | {"RETINUE_DATABASE_URL": url}) as server:
                client = Client(server, await server.token("bo"))
                assert await client.ask("[[lead]]") == "seen 1"
                await client.close()
            model.turns.clear()
        with WatchedConnection.connect(url, autocommit=True) as connection:
            assert connection.execute("SHOW idle_in_transaction_session_timeout").fetchone() == ("6s",)
    assert "Traceback" not in server.log.read_text()
