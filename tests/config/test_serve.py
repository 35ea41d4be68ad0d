"""`serve` keeps its processes running, and stops them cleanly."""

import asyncio
import re
import sqlite3
import sys
import time
from contextlib import closing

import aiohttp
import pytest

from config.processes.child import FROZEN_AFTER
from tests.support.commands import children, embedded_redis, exit_code
from tests.support.product import Client, Server, alive, eventually, tree
from tests.support.scripts import call, held, is_error, last, script
from tests.support.terminal import Terminal

LINK = re.compile(r"http://\S+/link/[\w-]+/")


@pytest.fixture
async def admin(fresh, workspace):
    client = Client(fresh, await fresh.token("ada", admin=True), workspace)
    yield client
    await client.http.close()


async def test_each_process_that_dies_is_replaced_and_the_work_goes_on(alone, model):
    gates, server = held(model), alone.server
    await server.start()
    session = await alone.start("[[held:a]]")
    await eventually(lambda: model.turns_of("held"))
    finders = [lambda: children(server, "worker"), lambda: children(server, "web")]
    if "RETINUE_REDIS_URL" not in server.env:
        finders.append(lambda: embedded_redis(server.serve))
    for find in finders:
        [old] = find()
        old.kill()
        await eventually(lambda find=find, old=old: set(find()) - {old})
    gates["a"].set()
    assert await alone.answer(session) == "RESULT(a)"
    gates["b"].set()
    assert await alone.ask("[[held:b]]") == "RESULT(b)"


def freeze_inside_a_commit(worker, database):
    """Stop it again and again until it is caught holding SQLite's write lock."""
    with closing(sqlite3.connect(database, timeout=0, isolation_level=None)) as probe:
        for _ in range(1_000_000):
            try:
                probe.executescript("BEGIN IMMEDIATE; ROLLBACK")
            except sqlite3.OperationalError:
                worker.suspend()
                probe.execute("PRAGMA busy_timeout = 300")
                try:
                    probe.executescript("BEGIN IMMEDIATE; ROLLBACK")
                except sqlite3.OperationalError:
                    return
                probe.execute("PRAGMA busy_timeout = 0")
                worker.resume()
            time.sleep(0.0002)
    raise AssertionError("it was never caught")


async def test_a_worker_frozen_inside_a_commit_is_replaced_and_no_other_is_blamed(fresh, admin, model):
    script(model, "quick")
    await fresh.start("--workers", "2")
    frozen, innocent = children(fresh, "worker")
    [web] = children(fresh, "web")
    await asyncio.to_thread(freeze_inside_a_commit, frozen, fresh.home / "retinue.sqlite3")
    assert await admin.ask("[[quick:a]]") == "RESULT(a)"
    await eventually(lambda: not alive(frozen) and len(children(fresh, "worker")) == 2)
    assert alive(innocent) and alive(web)
    assert fresh.log.read_text().count("is frozen") == 1


async def test_a_frozen_web_process_and_a_frozen_redis_are_replaced(fresh, admin, model):
    script(model, "quick")
    await fresh.start()
    frozen = [*children(fresh, "web"), *embedded_redis(fresh.serve)]
    for process in frozen:
        process.suspend()
    await eventually(lambda: not any(map(alive, frozen)), 2 * FROZEN_AFTER + 5)
    assert await admin.ask("[[quick:a]]") == "RESULT(a)"


STUCK_WORKER = """
import time
from config.command_line import main as cli
from config.processes import startup
startup.load_django()
from config.processes import stalls
from sessions_app.jobs.upkeep import Upkeep

async def stick(self):
    time.sleep(600)

stalls.LOOK_SECONDS, Upkeep.keep_lease = 0.2, stick
cli.main()
"""


async def test_a_worker_whose_loop_is_stuck_ends_itself(alone):
    await alone.server.start("--workers", "0")
    worker = await asyncio.create_subprocess_exec(
        sys.executable, "-c", STUCK_WORKER, "worker", env=alone.server.env, stderr=asyncio.subprocess.PIPE
    )
    try:
        _, log = await asyncio.wait_for(worker.communicate(), 30)
    finally:
        if worker.returncode is None:
            worker.kill()
    assert (worker.returncode, b"has stopped beating" in log) == (1, True), log


async def test_a_database_outage_costs_no_process(fresh, services, model, workspace):
    script(model, "quick")
    fresh.env |= services.fresh()
    client = Client(fresh, await fresh.token("ada", admin=True), workspace)
    await fresh.start()
    before = set(tree(fresh.serve))
    await asyncio.to_thread(services.postgres.stop)
    await asyncio.sleep(FROZEN_AFTER + 2)
    await asyncio.to_thread(services.postgres.start)

    async def healthy():
        async with client.http.get("/healthz") as response:
            return response.ok

    await eventually(healthy, 30)
    assert await client.ask("[[quick:a]]") == "RESULT(a)"
    await client.close()
    assert all(map(alive, before))


async def test_two_servers_share_a_data_folder_once_nothing_is_embedded(fresh, services, model, tmp_path):
    gates, second = held(model), Server(tmp_path, model.url)
    second.env, second.processes = fresh.env, fresh.processes
    fresh.env |= services.fresh()
    await fresh.start()
    token = await fresh.token("bo")
    here, there = Client(fresh, token), Client(second, token)
    session = await here.start("[[held:a]]")
    await second.start()
    fresh.serve.terminate()
    assert await exit_code(fresh.serve) == 0
    gates["a"].set()
    assert await there.answer(session) == "RESULT(a)"
    await here.http.close()
    await there.close()


async def test_the_children_of_a_killed_supervisor_do_not_block_the_next_start(fresh, admin, model):
    script(model, "quick")
    await fresh.start()
    members = tree(fresh.serve)
    fresh.serve.kill()
    await eventually(lambda: not any(map(alive, members)))
    await fresh.start()
    assert await admin.ask("[[quick:a]]") == "RESULT(a)"


async def test_a_rolling_restart_lets_a_command_finish_and_hands_runs_over(alone, model, workspace):
    gates, server = held(model), alone.server
    command = "touch begun; until [ -e go ]; do sleep 0.05; done; echo done >> log.txt; echo finished"
    script(model, "builder", call("shell", command=command))
    server.env["RETINUE_DRAIN_SECONDS"] = "60"
    await server.start("--workers", "0")
    old = server.launch("worker")
    building, thinking = await alone.start("[[builder]]"), await alone.start("[[held:a]]")
    await eventually(lambda: (workspace / "begun").exists() and model.turns_of("held"), 30)
    server.launch("worker")
    old.terminate()

    gates["a"].set()
    assert await alone.answer(thinking) == "RESULT(a)"
    assert old.poll() is None, "it did not wait for its command"
    (workspace / "go").touch()
    assert await exit_code(old) == 0
    await alone.answer(building)
    assert "finished" in last(model, "builder").results("shell")[0]
    assert (workspace / "log.txt").read_text() == "done\n"
    assert "is gone" not in server.log.read_text(), "a lease had to be taken over"


async def test_a_command_that_outlasts_the_drain_is_ended_and_reported(fresh, admin, model, workspace):
    script(model, "stubborn", call("shell", command="trap '' TERM; echo once >> log.txt; sleep 600"))
    fresh.env["RETINUE_DRAIN_SECONDS"] = "0.5"
    await fresh.start()
    session = await admin.start("[[stubborn]]")
    await eventually((workspace / "log.txt").exists)
    members = tree(fresh.serve)
    fresh.serve.terminate()
    assert await exit_code(fresh.serve) == 0
    await eventually(lambda: not any(map(alive, members)), 2)
    await fresh.start()
    await admin.answer(session)
    assert is_error(last(model, "stubborn").results("shell")[0])
    assert (workspace / "log.txt").read_text() == "once\n"


async def test_in_a_terminal_it_prints_a_link_and_ctrl_c_ends_everything(fresh):
    await fresh.start()
    await fresh.crash()
    terminal = Terminal(fresh, "serve", "--port", str(fresh.port))
    await terminal.shows("/link/")
    members = tree(terminal.process)
    assert len(members) >= 4
    terminal.type("\x03")
    assert await terminal.exit_code() == 0
    await eventually(lambda: not any(map(alive, members)), 2)
    assert "Traceback" not in terminal.text


async def test_only_the_first_run_logs_a_link_and_it_signs_an_admin_in(fresh):
    del fresh.env["RETINUE_MODEL"]
    await fresh.start()
    [link] = LINK.findall(fresh.log.read_text())
    assert "No model is set up" in fresh.log.read_text()
    assert fresh.home.stat().st_mode & 0o777 == 0o700
    await fresh.crash()
    await fresh.start()
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        (await browser.get(link)).close()
        async with browser.get(f"{fresh.url}/admin/", allow_redirects=False) as page:
            assert page.status == 200
        (await browser.get(link)).close()
    assert fresh.log.read_text().count(link.split("/")[-2]) == 1


async def test_a_long_data_folder_and_a_config_package_in_the_current_one_do_no_harm(
    fresh, model, tmp_path, monkeypatch
):
    script(model, "quick")
    (tmp_path / "config").mkdir()
    (tmp_path / "config/__init__.py").write_text("raise SystemExit('the wrong package')")
    monkeypatch.chdir(tmp_path)
    fresh.env["RETINUE_HOME"] = str(tmp_path / ("a long name, 100% ünusual? " * 5).strip())
    await fresh.start()
    client = Client(fresh, await fresh.token("bo"))
    assert await client.ask("[[quick:a]]") == "RESULT(a)"
    await client.close()
