import asyncio
import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from sessions_app.mcp_client import McpPool
from sessions_app.mcp_client import pool as pool_module
from sessions_app.mcp_client.results import MAX_RESULT_CHARS, bounded

SERVER = str(Path(__file__).with_name("sample_server.py"))
STDIO = {"command": sys.executable, "args": [SERVER, "--paged"]}
TOOLS = ["echo", "environment", "fail", "grow", "picture", "pid", "record"]


@pytest.fixture
async def pool():
    pool = McpPool()
    yield pool
    await pool.close()


@pytest.fixture
def serve_http():
    processes = []

    def start(*options):
        command = [sys.executable, SERVER, "--http", "--paged", *options]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return {"url": processes[-1].stdout.readline().strip()}

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture(params=["stdio", "http", "legacy-http"])
def config(request, serve_http):
    if request.param == "stdio":
        return STDIO
    return serve_http("--legacy") if request.param == "legacy-http" else serve_http()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


async def until_listed(pool, servers, name):
    async with asyncio.timeout(30):
        while name not in [tool["tool"] for tool in (await pool.offer(servers))[0]]:
            await asyncio.sleep(0.05)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def pid_of(pool, config):
    text, failed, _ = await pool.call("s", config, "pid", {})
    assert not failed, text
    return int(text)


async def test_tools_are_listed_and_called_by_many_agents_at_once(pool, config, tmp_path):
    tools, _, problems = await pool.offer({"s": config})
    assert problems == []
    assert [tool["spec"]["name"] for tool in tools] == [f"mcp__s__{name}" for name in TOOLS]
    assert [tool["tool"] for tool in tools if not tool["read_only"]] == ["fail", "grow", "record"]
    assert tools[0]["spec"]["description"] == "Say the text back."
    assert tools[0]["spec"]["parameters"]["required"] == ["text"]

    def call(tool, **arguments):
        return pool.call("s", config, tool, arguments)

    answers = await asyncio.gather(*(call("echo", text=f"n{n}") for n in range(50)))
    assert answers == [(f"n{n}", False, ()) for n in range(50)]
    assert await call("echo", text="a\0\ud83d") == ("a\ufffd\ufffd", False, ())
    text, _, (picture,) = await call("picture")
    assert (text, picture["width"]) == ("[picture 1]", 4)
    assert await call("fail", message="no such row") == ("no such row", True, ())
    assert (await call("missing"))[1]
    assert (await call("echo", times="many"))[1]
    text, failed, _ = await call("echo", text="x", times=2_000_000)
    assert not failed and len(text) == 2_000_000
    assert len(cut := bounded(text)) <= MAX_RESULT_CHARS and "characters left out" in cut

    logs = [tmp_path / "cancelled", tmp_path / "kept"]
    cancelled, kept = (asyncio.create_task(call("record", path=str(log), seconds=0.5)) for log in logs)
    await until(lambda: all(log.exists() for log in logs))
    cancelled.cancel()
    assert await kept == ("recorded", False, ())
    assert cancelled.cancelled()


async def test_a_server_that_dies_costs_one_error_and_no_second_send(pool, config, serve_http, tmp_path):
    log = tmp_path / "log"
    first = await pid_of(pool, config)
    text, failed, _ = await pool.call("s", config, "record", {"path": str(log), "then": "die"})
    assert failed and "may have taken effect" in text
    assert len((await pool.offer({"s": config}))[0]) == len(TOOLS)
    if "url" in config:
        await until(lambda: gone(first))
        serve_http("--port", str(urlsplit(config["url"]).port))
    assert await pid_of(pool, config) != first
    assert log.read_text() == "called\n"


async def test_a_frozen_server_times_out_and_is_replaced(pool, tmp_path):
    config = STDIO | {"timeout": 1}
    await until_listed(pool, {"s": config}, "pid")
    first = await pid_of(pool, config)
    text, failed, _ = await pool.call(
        "s", config, "record", {"path": str(tmp_path / "log"), "then": "freeze"}
    )
    assert failed and "no answer in 1 seconds" in text
    async with asyncio.timeout(30):
        while (answer := await pool.call("s", config, "pid", {}))[1]:
            assert "was not sent" in answer[0]
    assert int(answer[0]) != first
    await until(lambda: gone(first))


async def test_close_ends_the_calls_to_a_frozen_http_server(pool, serve_http, tmp_path):
    config, log = serve_http("--legacy"), tmp_path / "log"
    call = asyncio.create_task(pool.call("s", config, "record", {"path": str(log), "then": "freeze"}))
    await until(log.exists)
    await asyncio.wait_for(pool.close(), 20)
    assert (await call)[1]
    assert "not sent" in (await pool.call("s", config, "pid", {}))[0]


async def test_a_server_that_died_while_idle_costs_nothing(pool):
    first = await pid_of(pool, STDIO)
    keeper = psutil.Process(first).ppid()
    psutil.Process(first).kill()
    await until(lambda: not psutil.pid_exists(keeper))
    await asyncio.sleep(0.05)
    assert await pid_of(pool, STDIO) != first


async def test_one_process_is_shared_and_replaced_only_with_its_config(pool, tmp_path, monkeypatch):
    starter = asyncio.create_task(pool.offer({"s": STDIO}))
    others = asyncio.gather(*(pid_of(pool, STDIO) for _ in range(20)))
    await asyncio.sleep(0.1)
    starter.cancel()
    (first,) = set(await others)

    log = tmp_path / "log"
    under_way = asyncio.create_task(pool.call("s", STDIO, "record", {"path": str(log), "seconds": 0.5}))
    await until(log.exists)
    changed = STDIO | {"env": {"MODE": "other"}}
    servers = {"s": changed}

    async def configured():
        return servers.items()

    monkeypatch.setattr(pool_module, "WATCH_SECONDS", 0.02)
    pool.watch(configured)
    assert await under_way == ("recorded", False, ())
    second = await pid_of(pool, changed)
    await until(lambda: gone(first))
    assert not gone(second)
    servers.clear()
    await until(lambda: gone(second))


async def test_a_changed_list_is_read_again(pool, config):
    await pool.offer({"s": config})
    await asyncio.sleep(0.3)  # The stream that carries notifications opens by itself.
    assert await pool.call("s", config, "grow", {"name": "fresh"}) == ("grown", False, ())
    await until_listed(pool, {"s": config}, "fresh")


async def test_a_stdio_server_gets_only_the_safe_environment_and_its_own(pool, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-worker")
    config = STDIO | {"env": {"MY.KEY": "hunter2-secret"}, "cwd": str(tmp_path)}
    seen = json.loads((await pool.call("s", config, "environment", {}))[0])
    assert seen["cwd"] == str(tmp_path.resolve())
    assert seen["env"]["MY.KEY"] == "hunter2-secret"
    assert "PATH" in seen["env"] and "OPENAI_API_KEY" not in seen["env"]
    assert await pool.call("s", config, "fail", {"message": "bad hunter2-secret"}) == ("bad ***", True, ())


async def test_servers_that_cannot_start_are_named_without_their_secrets(pool, serve_http, tmp_path, caplog):
    http = serve_http("--token", "right-token")
    leak = "import os, sys; sys.exit('refused ' + os.environ['KEY'])"
    servers = {
        "good": http | {"headers": {"Authorization": "Bearer right-token"}},
        "locked": http | {"headers": {"Authorization": "Bearer wrong-token"}},
        "missing": {"command": str(tmp_path / "nothing")},
        "nowhere": STDIO | {"cwd": str(tmp_path / "nothing")},
        "quits": {"command": sys.executable, "args": ["-c", leak], "env": {"KEY": "wrong-token"}},
    }
    tools, _, problems = await pool.offer(servers)
    assert {tool["server"] for tool in tools} == {"good"}
    causes = ["HTTP 401", "cannot be run: No such file", "is not a folder", "exited with status 1"]
    for name, cause, problem in zip(list(servers)[1:], causes, problems, strict=True):
        assert name in problem and cause in problem
    text, failed, _ = await pool.call("locked", servers["locked"], "pid", {})
    assert failed and "was not sent" in text
    assert "refused ***" in caplog.text
    assert "wrong-token" not in f"{problems} {text} {caplog.text}"


async def test_a_failed_server_is_retried_later_or_when_asked(pool, tmp_path):
    starts, script = tmp_path / "starts", tmp_path / "start.sh"
    script.write_text(f"echo >> {starts}; exit 1")
    servers = {
        "late": {"command": "sh", "args": [str(script)]},
        "mute": {"command": "sleep", "args": ["60"], "timeout": 0.2},
    }
    *_, problems = await pool.offer(servers)
    assert "status 1" in problems[0] and "has not answered" in problems[1]
    with pytest.raises(StopIteration) as finished:
        pool.offer(servers).send(None)  # It returns without once giving way to the loop.
    assert finished.value.value == ([], {}, problems)
    assert starts.read_text() == "\n"
    script.write_text(f"exec {sys.executable} {SERVER}")
    assert len((await pool.offer(servers, retry_now=True)).tools) == len(TOOLS)


async def test_a_server_that_is_no_longer_configured_stops(pool, monkeypatch):
    monkeypatch.setattr(pool_module, "WATCH_SECONDS", 0.02)
    servers = {"s": STDIO}

    async def configured():
        return servers.items()

    pool.watch(configured)
    first = await pid_of(pool, STDIO)
    assert await pid_of(pool, STDIO) == first
    servers.clear()
    await until(lambda: gone(first))


async def test_a_server_on_the_older_sse_transport(pool, serve_http):
    config = serve_http("--sse") | {"type": "sse"}
    assert await pool.call("s", config, "echo", {"text": "hi"}) == ("hi", False, ())


WORKER = """
import json, sys, uvloop
from sessions_app.mcp_client import McpPool

async def main(config, log):
    pool = McpPool()
    assert await pool.offer({}) == ([], {}, []) and "mcp" not in sys.modules
    print((await pool.call("s", config, "pid", {}))[0], flush=True)
    await pool.call("s", config, "record", {"path": log, "then": "freeze"})

uvloop.run(main(json.loads(sys.argv[1]), sys.argv[2]))
"""


async def test_a_frozen_server_does_not_outlive_a_killed_worker(tmp_path):
    log = tmp_path / "log"
    command = [sys.executable, "-c", WORKER, json.dumps(STDIO), str(log)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as worker:
        try:
            server = int(worker.stdout.readline())
            await until(log.exists)
            assert not gone(server)
        finally:
            worker.kill()
    await until(lambda: gone(server))
