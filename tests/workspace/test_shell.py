import asyncio
import os
import signal
import socket

import pytest

from sessions_app.workspace.sandbox import bubblewrap
from tests.workspace.support import Team, stays_still

TICKING = "setsid sh -c 'for n in $(seq 900); do echo >> ticks; sleep 0.02; done' & sleep 20"
both = pytest.mark.parametrize("access", ["READ_WRITE", "FULL"])


@both
async def test_awkward_commands(team, access):
    agent = team.agent(access=access)
    flood = await agent.shell("echo top; yes | head -n 3000000; echo end >&2; exit 37")
    assert flood.startswith("top\n") and flood.endswith("end\n[exit code 37]") and len(flood) < 31_000
    assert await agent.shell("read x || test -t 1 || cat /dev/tty 2>/dev/null") == "[exit code 1]"
    assert await agent.shell(r"printf 'a\0\377\033[31mb'") == "a\u2400\ufffdb\n[exit code 0]"
    assert await agent.shell(f"wc -c <<END\n{'x' * 300_000}\nEND") == "300001\n[exit code 0]"
    assert await agent.shell("kill -9 $$") == "[exit code 137]"
    late = await agent.fails("shell", command="echo so-far; sleep 20", timeout_seconds=0.5)
    assert "timed out" in late and "so-far" in late


@both
@pytest.mark.parametrize("ending", ["exit", "timeout", "cancel"])
async def test_nothing_outlives_a_command(team, access, ending):
    command = (
        TICKING.replace("sleep 20", "until [ -e ticks ]; do sleep 0.01; done")
        if ending == "exit"
        else TICKING
    )
    timeout = 1 if ending == "timeout" else 30
    task = asyncio.create_task(
        team.agent(access=access).call("shell", command=command, timeout_seconds=timeout)
    )
    await team.until("ticks")
    if ending == "cancel":
        task.cancel()
    await asyncio.wait([task])
    assert await stays_still(team.root / "ticks")


@both
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_lost_workers_command_is_killed_and_settled(team, access, fate):
    worker = team.elsewhere(f"await team.agent(access={access!r}).shell({TICKING!r}, key='k')")
    try:
        await team.until("ticks")
        await asyncio.sleep(0.1)
        worker.send_signal(fate)
        if fate == signal.SIGKILL:
            assert await stays_still(team.root / "ticks")
        for _ in range(2):
            settled = await team.workspace.settle(key="k", author="a")
            assert settled["failed"] and "cut short" in settled["text"]
            assert [change["path"] for change in settled["changes"]] == ["ticks"]
        assert await stays_still(team.root / "ticks")
    finally:
        worker.kill()
        worker.wait()


async def test_a_call_happens_once_and_never_after_it_is_settled(team, agent):
    first = await agent.call("shell", key="done", command="echo x >> log; echo out")
    assert await agent.call("shell", key="done", command="echo x >> log; echo out") == first
    assert await team.workspace.settle(key="done", author="a") == first
    assert (await team.workspace.settle(key="late", author="a"))["failed"]
    await agent.fails("shell", key="late", command="echo x >> log")
    await agent.fails("write_file", key="late", path="other", content="")
    assert os.listdir(team.root) == ["log"] and team.read("log") == "x\n"


async def test_records_of_calls_do_not_pile_up(team, agent):
    for number in range(250):
        await agent.write("f", str(number))
    await agent.shell("true")
    assert len(list(team.data.rglob("*"))) < 240


async def test_what_a_sandboxed_command_can_reach(team, agent, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "private")
    (team.data / "key").write_text("private")
    (team.base / "neighbour").write_text("private")
    assert "private" not in await agent.shell(f"env; cat {team.data}/key ../neighbour /proc/1/environ")
    assert await agent.shell("echo 1 > /tmp/t && echo 2 > ~/.t && cat /tmp/t ~/.t") == "1\n2\n[exit code 0]"
    assert await agent.shell("test -w /usr || test -w / || test -w /dev") == "[exit code 1]"
    assert "Read-only" in await team.agent(access="READ_ONLY").shell("touch f")


async def test_the_network_needs_approval(agent):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert "refused" in await agent.shell(command)
        assert await agent.shell(command, network=True) == "[exit code 0]"


async def test_tools_under_home_work_and_the_rest_of_it_is_unseen(team, agent, monkeypatch):
    home = Team(team.base, team.base / "home")
    private = [".cargo/credentials.toml", ".ssh/id", ".local/share/keys", "app/lib/code", "app/.git/HEAD"]
    home.write(dict.fromkeys(private, "private") | {".cargo/bin/one": "echo 1", "kit/lib/two": "echo 2"})
    home.write({"kit/bin/two": ". ~/kit/lib/two", "app/bin/three": "echo 3"})
    for program in home.root.glob("*/bin/*"):
        program.chmod(0o755)
    monkeypatch.setenv("HOME", str(home.root))
    folders = [f"{home.root}/{name}" for name in (".cargo/bin", "kit/bin", "app/bin", "")]
    monkeypatch.setenv("PATH", os.pathsep.join([*folders, os.environ["PATH"]]))
    assert await agent.shell("one; two; three; grep -r private ~") == "1\n2\n3\n[exit code 1]"


async def test_linked_programs_and_moved_toolchains_work(team, agent, monkeypatch):
    home = Team(team.base, team.base / "home")
    programs = {
        "node/bin/one": ". ~/node/lib/one",
        "notes/two": "echo 2",
        "bin/four-1.0": "echo 4",
        "tools/pyenv/libexec/three": "echo 3",
    }
    home.write(programs | {"node/lib/one": "echo 1", "notes/diary": "private", ".local/bin/plain": ""})
    for name in programs:
        (home.root / name).chmod(0o755)
    for name in ("node/bin/one", "notes/two", "notes/diary"):
        (home.root / ".local/bin" / os.path.basename(name)).symlink_to(home.root / name)
    (home.root / "bin/four").symlink_to("four-1.0")
    monkeypatch.setenv("HOME", str(home.root))
    monkeypatch.setenv("PYENV_ROOT", f"{home.root}/tools/pyenv")
    monkeypatch.setenv("PATH", f"{home.root}/.local/bin:{os.environ['PATH']}")
    said = await agent.shell("one; two; $PYENV_ROOT/libexec/three; ~/bin/four; grep -r private ~")
    assert said == "1\n2\n3\n4\n[exit code 1]"


async def test_full_access_inherits_all_but_retinues_keys(team, monkeypatch):
    for name in ("RETINUE_SECRET_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "DJANGO_SETTINGS_MODULE"):
        monkeypatch.setenv(name, "own-key")
    monkeypatch.setenv("MARK", "inherited")
    assert (
        await team.agent(access="FULL").shell("env | grep -e own-key -e ^MARK=")
        == "MARK=inherited\n[exit code 0]"
    )


async def test_with_no_sandbox_a_command_needs_approval(team, agent, monkeypatch):
    monkeypatch.setenv("RETINUE_SANDBOX", "off")
    monkeypatch.setenv("SOME_TOKEN", "private")
    assert not (await team.workspace.survey())["has_sandbox"]
    assert "approval" in await agent.fails("shell", command="true")
    assert await team.agent(unsandboxed=True).shell("echo ran $SOME_TOKEN") == "ran\n[exit code 0]"


async def test_limits(agent, monkeypatch):
    monkeypatch.setattr(bubblewrap, "TEMPORARY_BYTES", 1 << 20)
    assert "No space" in await agent.shell("head -c 2000000 /dev/zero > /dev/shm/f")
    monkeypatch.setenv("RETINUE_SANDBOX_PROCESSES", "20")
    many = "for n in $(seq 30); do sleep 20 & done; wait"
    assert "20 processes" in await agent.fails("shell", command=many)
    monkeypatch.setenv("RETINUE_SANDBOX_MEMORY_MB", "30")
    assert "30 MB" in await agent.fails("shell", command="(head -c 60000000 /dev/zero; sleep 20) | tail")


async def test_proc_leads_to_nothing_outside(team, agent):
    team.commit()
    targets = await agent.shell("readlink /proc/[0-9]*/exe /proc/[0-9]*/fd/*")
    assert "/dev/null" in targets and "bwrap" not in targets and str(team.base) not in targets
