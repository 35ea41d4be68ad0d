"""Commands that reuse a sandbox's mounts see just what a sandbox made afresh would show."""

import asyncio
import gc
import os
import shutil
import subprocess
import weakref

import pytest

from sessions_app.workspace.sandbox import bubblewrap, localhost, mount_template
from sessions_app.workspace.sandbox.mount_template import MountTemplate
from tests.workspace.support import Team

DONE = "[exit code 0]"
LOOK = "cut -d' ' -f5,6 /proc/self/mountinfo | sort; ls -A / /etc /dev; cat /etc/passwd"
LOOK += "; ls /proc/self/fd | wc -l"
LOGIN = '[remote "origin"]\n\turl = https://ann:hunter2@example.com/r.git\n'


@pytest.fixture
def made(monkeypatch):
    """Whether each template that was tried could be made."""
    assert bubblewrap.probed().has_templates
    outcomes, make = [], MountTemplate.make

    def noted(self, *arguments):
        make(self, *arguments)
        outcomes.append(bool(self.namespace))

    monkeypatch.setattr(MountTemplate, "make", noted)
    return outcomes


@pytest.fixture(params=["plain", "with a space, a \\ and\na new line"])
def team(tmp_path, request):
    team = Team(tmp_path / request.param)
    team.git("init", "-q")
    return team


@pytest.fixture
def agent(team):
    return team.agent("main")


async def warm(agent):
    for _ in range(2):
        assert await agent.shell("true") == DONE


async def test_later_commands_share_one_template_and_see_what_the_first_saw(agent, made):
    first, *later = [await agent.shell(LOOK) for _ in range(4)]
    assert later == [first] * 3 and made == [True]


async def test_a_command_still_has_its_own_processes_and_shared_memory(agent, made):
    await warm(agent)
    waiting = "touch /dev/shm/mine /tmp/began; until [ -e /tmp/done ]; do sleep 0.01; done"
    look = "until [ -e /tmp/began ]; do sleep 0.01; done; ls /dev/shm"
    look += "; pgrep -c sleep; touch /tmp/done"
    assert await asyncio.gather(agent.shell(waiting), agent.shell(look)) == [DONE, f"0\n{DONE}"]
    assert made == [True]


@pytest.mark.parametrize("replace", [shutil.rmtree, lambda hooks: hooks.rename(hooks.with_name("old"))])
async def test_a_hooks_folder_that_the_user_has_replaced_is_protected_too(team, agent, made, replace):
    await warm(agent)
    replace(hooks := team.root / ".git/hooks")
    hooks.mkdir()
    for _ in range(3):
        assert "Read-only" in await agent.shell("touch .git/hooks/a.sample")
    assert made == [True, True]


async def test_a_login_stays_covered_when_its_file_is_saved_again(team, agent, made):
    config = team.root / ".git/config"
    content = config.read_text() + LOGIN
    for _ in range(4):
        (staged := config.with_name("config.new")).write_text(content)
        staged.replace(config)
        shown = await agent.shell("cat .git/config")
        assert "example.com" in shown and "hunter2" not in shown
    assert made == [True] * 3


async def test_a_template_that_lost_a_cover_while_it_was_made_is_not_used(team, agent, made, monkeypatch):
    config, read = team.root / ".git/config", MountTemplate._read_table
    config.write_text(config.read_text() + LOGIN)

    def read_after_a_save(self):
        if not made:
            os.replace(shutil.copy(config, config.with_name("config.new")), config)
        return read(self)

    monkeypatch.setattr(MountTemplate, "_read_table", read_after_a_save)
    first, *later = [await agent.shell("cat .git/config /etc/passwd") for _ in range(3)]
    assert "hunter2" not in first and later == [first] * 2 and made == [False]


async def test_commands_run_where_no_template_can_be_made(agent, made, monkeypatch):
    monkeypatch.setattr(mount_template, "WAIT", ("/bin/false",))
    first, *later = [await agent.shell(LOOK) for _ in range(3)]
    assert later == [first] * 2 and made == [False]


async def test_a_disk_that_is_mounted_later_takes_the_writes_until_it_is_unmounted(team, agent, made):
    (disk := team.root / "disk").mkdir()
    await warm(agent)
    if subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("This user cannot mount.")
    try:
        assert await agent.shell("touch disk/above") == DONE
        assert os.listdir(disk) == ["above"]
    finally:
        subprocess.run(["umount", disk], check=True)
    assert await agent.shell("touch disk/below") == DONE
    assert os.listdir(disk) == ["below"]


async def test_a_template_goes_with_its_namespace_and_needs_no_collector(team, agent, made, monkeypatch):
    gc.disable()
    try:
        await warm(agent)
        template = weakref.ref(next(reversed(localhost._open.values()))._template)
        monkeypatch.setattr(localhost, "KEPT_SECONDS", 0)
        localhost._close_unused()
        assert made == [True] and template() is None
    finally:
        gc.enable()
