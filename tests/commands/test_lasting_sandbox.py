"""What lasts between commands, what a sandbox has of the machine, and what it keeps from it."""

import asyncio
import json
import os
import re
import shlex
import sys

import pytest

from sessions_app.workspace.sandbox import bubblewrap, output
from sessions_app.workspace.sandbox.process_files import stop_processes_of
from sessions_app.workspace.tools import shell
from sessions_app.workspace.types.outcomes import UNKNOWN_CALLER
from tests.commands.support import SERVE, fetch
from tests.support.scenarios import put
from tests.workspace.support import Team

DONE = "[exit code 0]"


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path)


@pytest.fixture
def home(tmp_path, monkeypatch):
    bubblewrap.program()  # which may be fetched into the real home folder
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    for name in [name for name in os.environ if re.match("PIP_|UV_|NPM_|XDG_CONFIG|CARGO_|GO", name, re.I)]:
        monkeypatch.delenv(name)
    return folder


def member(team, name, family="main", user_id=1, **options):
    return team.agent(name, family=family, caller=UNKNOWN_CALLER | {"user_id": user_id}, **options)


async def answer(agent, tool, **arguments):
    return json.loads(await agent.does(tool, **arguments))


async def test_home_and_tmp_last_for_a_session_and_caches_for_a_user(team, home):
    put(home, {".cache/pip/machine": "", ".cargo/registry/crate": "machine's\n"})
    await member(team, "main").shell(
        "echo tmp > /tmp/f; echo home > ~/f; echo cache > ~/.cache/f; echo npm > ~/.npm/f; "
        "echo more >> ~/.cargo/registry/crate"
    )
    look = "cat /tmp/f ~/f ~/.cache/f ~/.npm/f ~/.cargo/registry/crate 2>/dev/null | xargs -d'\\n'"
    assert await member(team, "child").shell(look) == f"tmp home cache npm machine's more\n{DONE}"
    assert await member(team, "later", "later").shell(look) == f"cache npm machine's more\n{DONE}"
    assert await member(team, "other", "other", 2).shell(look) == f"machine's\n{DONE}"
    assert sorted(path.name for path in home.rglob("*") if path.is_file()) == ["crate", "machine"]
    assert (home / ".cargo/registry/crate").read_text() == "machine's\n"


async def test_what_a_read_only_agent_writes_stays_its_own(team, home):
    writer, reader, second = (
        member(team, name, access=access)
        for name, access in [("main", "READ_WRITE"), ("reader", "READ_ONLY"), ("second", "READ_ONLY")]
    )
    places = "/tmp ~ ~/.cache ~/.npm"
    await writer.shell(f"for p in {places}; do mkdir $p/d; echo shared > $p/d/f; done")
    assert await reader.shell(f"for p in {places}; do echo own >> $p/d/f; done") == DONE
    look = f"for p in {places}; do cat $p/d/f; done | xargs"
    assert await reader.shell(look) == f"{' '.join(['shared own'] * 4)}\n{DONE}"
    assert await writer.shell(look) == await second.shell(look) == f"{' '.join(['shared'] * 4)}\n{DONE}"
    assert "own" in await reader.read("/tmp/d/f") and "own" not in await writer.read("/tmp/d/f")


@pytest.mark.parametrize("data_inside", [False, True])
async def test_checks_that_write_caches_run_at_read_only(tmp_path, data_inside):
    team = Team(tmp_path, tmp_path if data_inside else None)
    team.write({"test_it.py": "def test_it() -> None:\n    pass\n", ".gitignore": "data/\n"})
    team.commit()
    reader = team.agent(access="READ_ONLY")
    said = await reader.shell("pytest -q -p no:asyncio -W error test_it.py && ruff check test_it.py")
    assert "1 passed" in said and said.endswith(DONE)
    assert "Read-only" in await reader.shell("echo x > test_it.py")
    assert not (await reader.shell("git commit --allow-empty -m x")).endswith(DONE)
    assert team.git("status", "--short", "--ignored", ":!data") == ""
    assert await reader.shell("git status --short") == DONE


async def test_a_symlink_left_in_the_home_folder_leads_no_mount_outside(team, home, monkeypatch):
    agent, outside = team.agent(), team.base / "outside"
    outside.mkdir()
    await agent.shell(f"ln -s /oldroot{outside} ~/kit; mkdir ~/locked; chmod 0 ~/locked /tmp")
    put(home, {"kit/deep/bin/tool": "echo works", "locked/bin/other": ""})
    (home / "kit/deep/bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/kit/deep/bin:{home}/locked/bin:{os.environ['PATH']}")
    assert await agent.shell("tool; ! mv ~/kit ~/moved 2>/dev/null") == f"works\n{DONE}"
    assert not os.listdir(outside)


async def test_registry_settings_and_certificates_arrive_without_passwords(team, home, monkeypatch):
    certificate = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n"
    put(
        home,
        {
            "ca.pem": f"{certificate}-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----\n",
            "wheels/a.whl": "",
            ".config/pip/pip.conf": "\ufeff[global]\r\nindex-url = https://me:hunter2@pip.test/simple\r\n"
            f"find-links =\r\n  {home}/wheels\r\n  https://a.test/?token=hunter2\r\nproxy = http://hunter2\r\n",
            ".npmrc": f"registry=https://npm.test/\r\n//npm.test/:_authToken=hunter2\n_auth=hunter2\ncafile={home}/ca.pem",
            ".config/uv/uv.toml": '[[index]]\nurl = "https://me:hunter2@x@uv.test/simple"\ndefault = true\n',
            ".cargo/config.toml": '[registries.own]\nindex = "sparse+https://c.test/"\n'
            'token = "hunter2"\n[env]\nA = "hunter2"',
            ".condarc": "channels:\n  - https://conda.test/t/hunter2/main\n",
            ".yarnrc.yml": "npmScopes:\n  own:\n    npmRegistryServer: https://y.test\n"
            "    npmAuthToken: hunter2\n",
        },
    )
    monkeypatch.setenv("GOPROXY", "https://me:hunter2@go.test,direct")
    monkeypatch.setenv("UV_INDEX_OWN_PASSWORD", "hunter2")
    monkeypatch.setenv("SSL_CERT_FILE", f"{home}/ca.pem")
    said = await team.agent().shell(
        "env; cat /etc/pip.conf /etc/uv/uv.toml /etc/conda/.condarc /.yarnrc.yml /.cargo/config.toml "
        "$NPM_CONFIG_GLOBALCONFIG $SSL_CERT_FILE; grep -r hunter ~; ls ~/wheels"
    )
    assert "hunter2" not in said and certificate in said and "a.whl" in said
    hosts = (
        "pip.test/simple",
        "a.test/",
        "npm.test/",
        "uv.test",
        "c.test",
        "conda.test/main",
        "y.test",
        "go.test",
    )
    assert all(f"https://{host}" in said for host in hosts)


async def test_the_operator_passes_variables_and_folders_in(team, monkeypatch):
    put(team.base, {"models/m": "weights\n", "shared/s": ""})
    variables = {"APP_MODE": "test", "OTHER": "unnamed", "RETINUE_SECRET_KEY": "unnamed"}
    variables["RETINUE_SANDBOX_VARIABLES"] = "APP_*, RET*"
    variables["RETINUE_SANDBOX_FOLDERS"] = f"{team.base}/models, {team.base}/shared:rw"
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    command = "env | grep -e APP_ -e unnamed; cat ../models/m; touch ../models/new ../shared/new 2>/dev/null"
    assert (await team.agent(access="READ_ONLY").shell(command)).startswith("APP_MODE=test\nweights\n")
    assert not list(team.base.glob("*/new"))
    await team.agent().shell(command)
    assert list(team.base.glob("*/new")) == [team.base / "shared/new"]
    monkeypatch.setenv("RETINUE_SANDBOX_FOLDERS", "models")
    assert "RETINUE_SANDBOX_FOLDERS" in await team.agent().fails("shell", command="true")


@pytest.mark.parametrize("access", ["READ_WRITE", "FULL"])
async def test_workdir(team, access):
    team.write({"-a b/file": ""})
    agent = team.agent(access=access)
    for name in ("-a b", f"{team.root}/-a b/"):
        assert await agent.shell("pwd; echo $#", workdir=name) == f"{team.root}/-a b\n0\n{DONE}"
    for name, cause in [("missing", "not a folder"), ("-a b/file", "not a folder"), ("..", "outside")]:
        assert cause in await agent.fails("shell", command="touch ran", workdir=name)
    assert not list(team.base.rglob("ran"))


@pytest.mark.parametrize("access", ["READ_ONLY", "FULL"])
async def test_cut_output_can_be_read_on(team, access):
    agent = team.agent(access=access)
    said = await agent.shell("seq 100000")
    [log] = re.findall(r"/\S+\.log", said)
    assert "\n50000\n" not in said
    assert await agent.shell(f"seq 100000 | cmp - {log}") == DONE
    assert "50000" in await agent.read(log, offset=50_000, limit=1)
    await team.agent("stranger").fails("read_file", path=log)


async def test_a_script_gets_all_of_a_commands_output_or_none(team):
    agent = team.agent(wants_output=True)
    for count in (0, 3, 100_000):
        expected = "".join(f"{number + 1}\n" for number in range(count))
        assert (await agent.call("shell", command=f"seq {count}"))["output"] == expected
    assert "output" not in await agent.call("shell", command="seq 200000")


async def test_read_file_follows_no_link_out_of_tmp(team):
    (team.base / "secret").write_text("private")
    agent = team.agent()
    await agent.shell(f"ln -s {team.base}/secret /tmp/link; ln -s {team.base} /tmp/up")
    for path in ("/tmp/link", "/tmp/up/secret"):
        assert "private" not in await agent.fails("read_file", path=path)


async def test_each_agent_reads_each_part_of_a_processs_output_once(team, monkeypatch):
    monkeypatch.setattr(output, "LONGEST_LOG", 100_000)
    owner, reader = member(team, "main"), member(team, "reader", access="READ_ONLY")
    wait = "until [ -e {} ]; do sleep 0.02; done".format
    command = rf"printf 'a\344\275'; {wait('go')}; printf '\240\n'; {wait('end')}; seq 100000; exit 4"
    process = await answer(owner, "shell", command=command, background=True)
    assert (await answer(owner, "process_output", wait_seconds=20, **process))["output"] == "a"
    team.write({"go": ""})
    assert (await answer(owner, "process_output", wait_seconds=20, **process))["output"] == "你\n"
    assert (await answer(reader, "process_output", **process))["output"] == "a你\n"
    assert "read-only" in await reader.fails("stop_process", **process)
    team.write({"end": ""})
    while (await answer(reader, "process_output", wait_seconds=20, **process))["running"]:
        pass
    read = await answer(owner, "stop_process", **process)
    assert (
        read["exit_code"] == 4
        and read["output"].startswith("1\n2\n")
        and read["output"].endswith("\n100000\n")
    )
    assert "bytes left out" in read["output"] and len(read["output"]) < 31_000
    assert "no process" in await owner.fails("process_output", process_id="../../x")


async def test_a_background_process_obeys_a_timeout_that_it_is_given(team):
    agent = team.agent()
    process = await answer(agent, "shell", command="sleep 600", background=True, timeout_seconds=0.3)
    read = await answer(agent, "process_output", wait_seconds=20, **process)
    assert not read["running"] and "timed out" in read["note"]


async def test_an_agent_has_only_so_many_processes(team, monkeypatch):
    monkeypatch.setattr(shell, "MOST_PROCESSES", 1)
    first, second = member(team, "main"), member(team, "child")
    await first.shell("sleep 600", background=True)
    assert "Stop one" in await first.fails("shell", command="true", background=True)
    process = await answer(second, "shell", command="sleep 600", background=True)
    await stop_processes_of(team.workspace.opened.home, ["main"])
    assert not (await answer(first, "process_output", **process))["running"]
    process = await answer(first, "shell", command="true", background=True)
    assert (await answer(first, "process_output", wait_seconds=20, **process))["exit_code"] == 0


async def test_localhost_belongs_to_one_session_in_any_worker(team):
    team.write({"page": "served\n"})
    server = team.elsewhere(f"await team.agent(family='main').shell({SERVE!r})")
    try:
        assert await member(team, "child").shell(fetch("page")) == f"served\n{DONE}"
        assert await member(team, "other", "other").shell("curl -s localhost:3000") == "[exit code 7]"
    finally:
        server.kill()
        await asyncio.to_thread(server.wait)


async def test_the_memory_limit_counts_shared_pages_once(team, monkeypatch):
    monkeypatch.setenv("RETINUE_SANDBOX_MEMORY_MB", "100")

    def python(code):
        return shlex.join([sys.executable, "-c", f"import mmap, os, time; {code}"])

    forked = "held = b'x' * (50 << 20); os.fork(); os.fork(); time.sleep(1.2)"
    assert await team.agent().shell(python(forked)) == DONE
    mapped = "held = mmap.mmap(-1, 150 << 20); [held.write(b'x' * 2**20) for _ in range(150)]; time.sleep(20)"
    unmapped = "held = os.memfd_create('held'); [os.write(held, b'x' * 2**20) for _ in range(150)]"
    for command in (
        python(mapped),
        python(f"{unmapped}; time.sleep(20)"),
        "head -c 150M /dev/zero > /dev/shm/f; sleep 20",
    ):
        assert "100 MB" in await team.agent().fails("shell", command=command)
