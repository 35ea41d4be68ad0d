"""The small commands, and what every command says when it cannot go on."""

import asyncio
import socket
import subprocess
import sys

import aiohttp
import pytest

from tests.support.commands import refusal
from tests.support.product import API_KEY, Client
from tests.support.scripted_model import Call, Reply
from tests.support.services import free_port

PASSWORD = "correct-horse-battery"


@pytest.mark.parametrize("args", [["--help"], ["connect", "--help"], ["serve", "--help"]])
def test_django_is_not_loaded_where_it_is_not_needed(args, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "config.command_line.main", *args]
    done = subprocess.run(command, capture_output=True, text=True, env={"RETINUE_HOME": f"{tmp_path}/home"})
    assert (done.returncode, "usage: retinue" in done.stdout) == (0, True), done.stderr[-1000:]
    assert "django" not in done.stderr
    assert not (tmp_path / "home").exists()


async def test_first_commands_at_once_migrate_once_and_agree_on_the_key(alone):
    server = alone.server
    server.env |= {"RETINUE_HOME": f"{server.home}2"} | type(server).backends()
    *tokens, _ = await asyncio.gather(
        server.token("bo"), server.token("bo"), server.token("cy"), server.start()
    )
    for token in tokens:
        client = Client(server, token)
        assert await client.status("GET", "/sessions") == 200
        await client.close()


async def test_a_link_names_the_running_server_and_a_second_serve_is_refused(fresh):
    await fresh.start("--workers", "0")
    assert (await fresh.command("link", "bo")).stdout.split()[-1].startswith(f"{fresh.url}/link/")
    assert f"already serving {fresh.home} at {fresh.url}" in await refusal(fresh, "serve", "--port", "0")
    fresh.env["RETINUE_URL"] = "HTTPS://Retinue.example.com:443/"
    assert (await fresh.command("link", "bo")).stdout.startswith("https://retinue.example.com/link/")
    assert "A user's name must be" in await refusal(fresh, "token", "two words")


async def test_a_port_in_use_is_named(fresh):
    with socket.create_server(("127.0.0.1", fresh.port)):
        assert f"Port {fresh.port} is in use" in await refusal(fresh, "serve", "--port", str(fresh.port))


@pytest.mark.parametrize(
    ("name", "value", "sentence"),
    [
        (
            "RETINUE_DATABASE_URL",
            "postgres://me:{password}@127.0.0.1:{port}/x",
            "The database cannot be used",
        ),
        ("RETINUE_DATABASE_URL", "mysql://me:{password}@127.0.0.1:{port}/x", "must look like postgres://"),
        ("RETINUE_DATABASE_URL", "postgres://me:{password}@127.0.0.1:{port}", "must look like postgres://"),
        ("RETINUE_REDIS_URL", "redis://:{password}@127.0.0.1:{port}/0", "Redis cannot be used"),
        ("RETINUE_REDIS_URL", "redis://127.0.0.1:{port}/first", "the number of a database"),
        ("RETINUE_URL", "retinue.example.com", "RETINUE_URL must look like https://"),
        ("RETINUE_URL", "https://example.com/retinue", "with no path"),
        ("RETINUE_DRAIN_SECONDS", "soon", "RETINUE_DRAIN_SECONDS must be a number"),
        ("RETINUE_STALL_SECONDS", "0", "RETINUE_STALL_SECONDS must be"),
        ("RETINUE_SANDBOX_MEMORY_MB", "2G", "RETINUE_SANDBOX_MEMORY_MB must be"),
        ("RETINUE_SECRET_KEY", "short", "at least 32 characters"),
        ("RETINUE_HOME", "{tmp}/file/home", "cannot be used"),
    ],
)
async def test_a_bad_setting_gets_one_sentence(fresh, tmp_path, name, value, sentence):
    (tmp_path / "file").touch()
    fresh.env[name] = value.format(password=PASSWORD, port=free_port(), tmp=tmp_path)
    said = await refusal(fresh, "serve", "--port", "0")
    assert sentence in said
    assert PASSWORD not in said


async def test_postgres_frees_idle_locks_and_keeps_no_stale_plans_unless_told_otherwise(fresh, services):
    async def shown(query):
        fresh.env["RETINUE_DATABASE_URL"] = services.postgres.new_database() + query
        names = ("idle_in_transaction_session_timeout", "plan_cache_mode", "jit")
        values = ", ".join(f"current_setting('{name}')" for name in names)
        code = f'from django.db import connection; print(*connection.cursor().execute("SELECT {values}"))'
        return (await fresh.command("shell", "--no-imports", "-c", code)).stdout.strip()

    assert await shown("") == "('6s', 'force_custom_plan', 'off')"
    assert await shown("?options=-c%20plan_cache_mode%3Dauto") == "('6s', 'auto', 'off')"


async def test_a_damaged_database_is_named(fresh):
    fresh.home.mkdir()
    (fresh.home / "retinue.sqlite3").write_text("This is no database. " * 100)
    assert "retinue.sqlite3 cannot be used" in await refusal(fresh, "token", "bo")


async def test_behind_https_the_deployment_checks_are_clean(fresh):
    args = ("check", "--deploy", "--fail-level", "WARNING")
    assert (await fresh.command(*args)).returncode == 1
    fresh.env["RETINUE_URL"] = "https://retinue.example.com"
    done = await fresh.command(*args)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("variables", "allowed"),
    [
        ({}, False),
        ({"RETINUE_LISTEN_HOST": "0.0.0.0"}, True),
        ({"RETINUE_LISTEN_HOST": "0.0.0.0", "RETINUE_URL": "http://other.example"}, False),
        ({"RETINUE_URL": "http://box.example:8000"}, True),
    ],
)
async def test_which_hosts_are_answered(fresh, variables, allowed):
    fresh.env |= variables
    code = "from django.http.request import *; print(validate_host('box.example', settings.ALLOWED_HOSTS))"
    assert (await fresh.command("shell", "--no-imports", "-c", code)).stdout.split()[-1] == str(allowed)


async def test_doctor_passes_a_working_server_and_says_how_to_fix_a_broken_one(alone, model):
    server, answer = alone.server, Reply(calls=[Call("read_file", {"path": "a"})])

    async def unmarked(turn):
        return answer

    model.roles[""] = unmarked
    await server.start()
    done = await server.command("doctor")
    assert (done.returncode, {line.split()[0] for line in done.stdout.splitlines()}) == (0, {"ok"}), (
        done.stdout
    )

    await server.crash()
    answer = Reply(f"Wrong key {API_KEY}", status=401)
    server.env |= {"RETINUE_SANDBOX": "off", "RETINUE_REDIS_URL": f"redis://127.0.0.1:{free_port()}"}
    done = await server.command("doctor")
    assert (done.returncode, API_KEY in done.stdout) == (1, False)
    for fix in ("RETINUE_REDIS_URL", "unset RETINUE_SANDBOX", "start `retinue serve`", "base URL and key"):
        assert fix in done.stdout

    server.env["RETINUE_DATABASE_URL"] = f"postgres://127.0.0.1:{free_port()}/retinue"
    assert "check PostgreSQL and RETINUE_DATABASE_URL" in (await server.command("doctor")).stdout


async def test_an_ipv6_address_can_be_served(fresh):
    process = fresh.launch("serve", "--host", "::1", "--port", str(fresh.port), "--workers", "0")
    while "is serving" not in fresh.log.read_text():
        assert process.poll() is None, fresh.log.read_text()
        await asyncio.sleep(0.05)
    async with aiohttp.request("GET", f"http://[::1]:{fresh.port}/healthz") as response:
        assert response.status == 200
