"""Whose each change is, and what is listed of it."""

import asyncio
import subprocess
from contextlib import ExitStack

import pytest

from sessions_app.workspace.tracking import store
from sessions_app.workspace.tracking.call_records import CallRecord
from sessions_app.workspace.tracking.commands import TrackedCommand
from sessions_app.workspace.tracking.witness import launching
from sessions_app.workspace.types.outcomes import outcome
from tests.workspace.support import WAITS, Team


@pytest.mark.parametrize("in_git", [True, False])
async def test_a_commands_changes_are_listed(team, agent, in_git):
    team.write({"edited": "a\nb\n", "d/gone": "x\n", "same": "", ".gitignore": "*.log\n!kept.log\nbuild/\n"})
    if in_git:
        team.commit()
        index = (team.root / ".git/index").read_bytes()
    await agent.shell(r"""sed -i s/b/B/ edited; rm -r d; touch same a.log kept.log
        mkdir build env; touch build/x env/x; echo '*' > env/.gitignore
        printf '\0' > binary; seq 3 > $'caf\xe9 \n'; seq 200000 > large
        ln -s /etc/passwd link; mkfifo pipe; git init -q inner; echo x > inner/f""")
    assert agent.summary() == {
        "edited": ("MODIFIED", 1, 1),
        "d/gone": ("DELETED", 0, 1),
        "kept.log": ("CREATED", 0, 0),
        "binary": ("CREATED", 0, 0),
        "caf\\xe9 \n": ("CREATED", 3, 0),
        "large": ("CREATED", 200000, 0),
        "link": ("CREATED", 1, 0),
        "inner/f": ("CREATED", 1, 0),
    }
    assert agent.changes["binary"]["diff"] == agent.changes["large"]["diff"] == ""
    assert (agent.changes["binary"]["detail"], agent.changes["large"]["detail"]) == ("BINARY", "LARGE")
    assert not any(change["uncertain"] for change in agent.changes.values())
    assert not in_git or (team.root / ".git/index").read_bytes() == index


async def test_a_change_that_keeps_size_and_time_is_seen(team, agent):
    team.write({"d/f": "one"})
    await agent.shell("true")
    await agent.shell("touch -r d/f /tmp/time; printf two > d/f; touch -r /tmp/time d/f")
    assert agent.summary() == {"d/f": ("MODIFIED", 1, 1)}


async def test_others_edits_are_not_the_agents(team, agent):
    team.write({"f": "1\n2\n3\n"})
    await agent.shell("sed -i s/1/one/ f")
    team.write({"f": "one\ntwo\n3\n", "users": ""})
    await team.agent("b").write("theirs", "")
    await agent.shell("sed -i s/3/three/ f")
    assert agent.summary() == {"f": ("MODIFIED", 2, 2)}
    assert "two" not in agent.changes["f"]["diff"]


async def test_a_change_that_is_taken_back_is_none(team, agent):
    await agent.write("f", "x")
    await agent.shell("rm f")
    assert agent.summary() == {"f": ("NONE", 0, 0)}


async def test_a_file_that_git_tracks_is_tracked_though_a_rule_matches_it(team, agent):
    team.write({"dist/kept": "a\n"})
    team.commit()
    team.write({".gitignore": "dist/\n"})
    await agent.shell("echo b > dist/kept; touch dist/new")
    assert list(agent.changes) == ["dist/kept"]


async def test_changing_the_rules_neither_creates_nor_deletes_files(team, agent):
    team.write({".gitignore": ".env\ncache/\n", "sub/.env": "private", "cache/d/f": "", "out/f": ""})
    await agent.shell("echo out/ > .gitignore")
    await agent.shell("echo x > out/f; touch out/new")
    assert list(agent.changes) == [".gitignore"]
    await agent.shell("echo x > cache/d/f")
    assert agent.summary()["cache/d/f"] == ("MODIFIED", 1, 0)


async def test_a_pipe_named_gitignore_blocks_nothing(agent):
    await agent.shell("mkfifo .gitignore; touch f")
    assert list(agent.changes) == ["f"]


async def test_a_file_tools_edit_during_a_command_stays_its_authors(team, agent):
    command = asyncio.create_task(
        agent.shell("echo 1 > f; until [ -e go ]; do sleep 0.01; done; echo 3 >> f")
    )
    await team.until("f")
    other = team.agent("b")
    await other.edit("f", "1\n", "1\n2\n")
    await other.write("go", "")
    await command
    assert agent.summary() == {"f": ("CREATED", 2, 0)} and not agent.changes["f"]["uncertain"]
    assert other.summary() == {"f": ("MODIFIED", 1, 0), "go": ("CREATED", 0, 0)}


async def test_commands_that_append_to_one_file_at_once_each_get_their_own_line(team):
    team.write({"log": "start\n"})
    agents = [Team(team.base).agent(f"a{n}") for n in range(8)]  # as if in as many workers
    await asyncio.gather(*(agent.shell(f"echo {agent.name} >> log") for agent in agents))
    for agent in agents:
        assert agent.summary() == {"log": ("MODIFIED", 1, 0)} and not agent.changes["log"]["uncertain"]
        assert f"+{agent.name}\n" in agent.changes["log"]["diff"]


@pytest.mark.parametrize(
    "command",
    [
        "ln -s $PWD/d /tmp/way; echo x >> /tmp/way/f",
        "ln -s d/f link; echo x >> link; rm link",
        "ln d/f other; echo x >> other; rm other",
        "cd d; exec 3< f; echo x >> /dev/fd/3",
        "cd /usr; echo x >> ..$OLDPWD/./d/../d/f",
        "exec 3>> d/f; sleep 0.3; echo x >&3",
        "(sleep 0.1; echo x) >> d/f & wait",
        "python3 -c \"from os import *; write(open('f', O_WRONLY | O_APPEND, dir_fd=open('d', 0)), b'x')\"",
    ],
)
async def test_a_file_is_recognised_by_whatever_way_it_is_reached(team, agent, command):
    team.write({"d/f": "one\n"})
    await agent.shell(command)
    assert {path: counts for path, counts in agent.summary().items() if counts[0] != "NONE"} == {
        "d/f": ("MODIFIED", 1, 0)
    }
    assert not agent.changes["d/f"]["uncertain"]


async def test_a_write_through_a_mapping_is_seen(team, agent):
    team.write({"f": "one\n"})
    code = "f = open('f', 'r+b'); m = mmap.mmap(f.fileno(), 0); f.close(); time.sleep(0.2); m[:3] = b'two'"
    await agent.shell(f'python3 -c "import mmap, time; {code}"')
    assert "+two" in agent.changes["f"]["diff"]


async def test_io_uring_is_refused_as_its_writes_cannot_be_seen(agent):
    code = "CDLL(None, use_errno=True).syscall(425, 1, 0); print(errno.errorcode[get_errno()])"
    assert "ENOSYS" in await agent.shell(f'python3 -c "from ctypes import *; import errno; {code}"')


@pytest.mark.parametrize("saves", ["in place", "by renaming"])
async def test_a_file_that_the_user_saves_while_a_command_has_it_open_is_uncertain(team, agent, saves):
    team.write({".gitignore": "sign*"})
    script = f"exec 3> log; echo agent >&3; sleep 0.1; : > sign; {WAITS}"
    command = asyncio.create_task(agent.shell(script))
    await team.until("sign")
    team.write({"log" if saves == "in place" else "draft": "agent\nuser\n"})
    if saves == "by renaming":
        (team.root / "draft").rename(team.root / "log")
    team.write({"go": ""})
    await command
    assert list(agent.changes) == ["log"] and agent.changes["log"]["uncertain"]
    assert [kept["path"] for kept in (await team.undo("a"))["kept"]] == ["log"]
    assert team.read("log") == "agent\nuser\n"


@pytest.mark.parametrize("opens_first", [False, True])
async def test_a_file_that_another_program_keeps_open_and_writes_is_uncertain(team, agent, opens_first):
    team.write({".gitignore": "sign*", "log": ""})
    opening = "echo agent >> log" if opens_first else "exec 3>> log; echo agent >&3"
    with ExitStack() as files:
        log = opens_first and files.enter_context(open(team.root / "log", "ab", buffering=0))
        command = asyncio.create_task(agent.shell(f"{opening}; : > sign; {WAITS}"))
        await team.until("sign")
        (log or files.enter_context(open(team.root / "log", "ab", buffering=0))).write(b"user\n")
        team.write({"go": ""})
        await command
    assert [kept["path"] for kept in (await team.undo("a"))["kept"]] == ["log"]
    assert team.read("log") == "agent\nuser\n"


async def test_a_file_that_a_commands_own_leftover_process_has_open_is_certain(agent):
    await agent.shell("exec 3> log; echo agent >&3; sleep 100 > /dev/null 2>&1 &")
    assert not agent.changes["log"]["uncertain"]


@pytest.mark.parametrize("command", ["echo two >> a", "echo two >> a; mv d e; echo three >> a"])
async def test_a_write_is_recorded_under_each_of_a_files_hard_links(team, agent, command):
    team.write({"a": "one\n", "d/other": ""})
    (team.root / "d/b").hardlink_to(team.root / "a")
    start = team.tree()
    await agent.shell(command)
    assert "d/b" in agent.changes and not any(change["uncertain"] for change in agent.changes.values())
    await team.undo("a")
    assert team.tree() == start


@pytest.mark.parametrize("source", ["d/f", "d"])
async def test_a_move_to_a_name_that_is_not_recorded_is_a_removal(team, agent, source):
    team.write({"d/f": "one\n"})
    team.commit()
    await agent.shell(f"mv {source} .git/old.lock; rm -r .git/old.lock")
    await team.undo("a")
    assert team.read("d/f") == "one\n"


@pytest.mark.parametrize("user_edits", [False, True])
async def test_a_loop_of_writes_is_read_seldom_and_an_edit_after_it_is_not_credited_to_it(
    team, agent, user_edits
):
    team.write({".gitignore": "sign*", "log": "x" * 200_000 + "\n"})
    command = asyncio.create_task(
        agent.shell(f"for n in $(seq 200); do echo $n >> log; : > sign; done; : > sign2; {WAITS}")
    )
    await team.until("sign2")
    assert sum(file.stat().st_size for file in team.data.glob("state/*/journals/*")) < 30 * 200_000
    team.write({"go": ""} if not user_edits else {"log": "mine\n", "go": ""})
    await command
    change = agent.changes["log"]
    assert (change["uncertain"] and user_edits) or (change["lines_added"], change["uncertain"]) == (
        200,
        False,
    )


async def test_a_running_commands_changes_can_be_collected(team):
    workspace, proceed = team.workspace.opened, asyncio.Event()
    record = CallRecord(workspace.home, "a", "k")
    command = TrackedCommand(workspace, record, workspace.folder, sandboxed=True, may_write=True)

    async def execute(spawn):
        script = "exec 3> log; echo 1 >&3; : > made; read line; echo 2 >&3; rm made"
        with spawn(["sh", "-c", script], cwd=team.root, stdin=subprocess.PIPE) as process:
            await proceed.wait()
            process.stdin.close()
        return outcome("")

    running = asyncio.create_task(command.run(execute))
    await team.until("made")
    assert [(c["path"], c["lines_added"]) for c in await command.changes_so_far()] == [
        ("log", 1),
        ("made", 0),
    ]
    assert await command.changes_so_far() == []
    proceed.set()
    ending = [(c["path"], c["type"], c["lines_added"]) for c in (await running)["changes"]]
    assert ending == [("log", "CREATED", 2), ("made", "NONE", 0)]


async def test_a_witness_that_was_killed_is_replaced(team, agent):
    await agent.shell("true")
    process, _ = launching.helper_process._running
    process.kill()
    process.wait()
    await agent.shell("touch f")
    assert list(agent.changes) == ["f"]


async def test_a_command_reads_nothing_that_it_does_not_change(team, agent):
    team.write({"untouched": "a marker that is in no record"})
    await agent.shell("cat untouched > /dev/null; touch new")
    await agent.write("other", "")
    assert not team.records_hold(b"a marker")


async def test_a_familys_totals_are_its_net_change(team):
    team.write({"same": "a\nb\n", "rewritten": "old\n", "script": ""})
    first, second = (team.agent(name, family="lead") for name in "ab")
    await first.shell("sed -i s/a/A/ same; rm rewritten; chmod +x script")
    await second.shell("sed -i s/A/a/ same; echo new > rewritten")
    totals = {path: change["family"] for path, change in second.changes.items()}
    assert {path: (t["type"], t["lines_added"], t["lines_deleted"]) for path, t in totals.items()} == {
        "same": ("NONE", 0, 0),
        "rewritten": ("MODIFIED", 1, 1),
    }
    assert first.changes["script"]["detail"] == "MODE"


async def test_an_edit_after_a_cancel_is_not_the_commands(team, agent):
    command = asyncio.create_task(agent.shell("touch made; sleep 20", key="k"))
    await team.until("made")
    command.cancel()
    await asyncio.wait([command])
    await asyncio.sleep(0.05)
    team.write({"users": ""})
    await team.agent("b").shell("true")
    assert [change["path"] for change in (await team.workspace.settle(key="k", author="a"))["changes"]] == [
        "made"
    ]


async def test_old_contents_do_not_pile_up(team, agent, monkeypatch):
    def used():
        return sum(file.lstat().st_size for file in team.data.rglob("*"))

    monkeypatch.setattr(store, "COLLECT_EVERY", 1 << 20)
    for _ in range(12):
        await agent.shell("head -c 500000 /dev/urandom > f")
    assert used() < 3 << 20


@pytest.mark.parametrize("access", ["READ_WRITE", "FULL"])
async def test_no_content_outlasts_the_last_session(team, access):
    team.write({".gitignore": ".env", ".env": "a secret", "f": "some source", "untouched": "more source"})
    team.commit()
    await team.agent(access=access).shell("rm -rf .env .git; echo >> f")
    await team.undo("a", include_uncertain=True)
    assert team.records_hold(b"a secret")
    await team.workspace.forget(authors=["a"])
    assert not any(map(team.records_hold, [b"a secret", b"some source", b"more source"]))
    assert not list(team.data.glob("state/*/large/*"))
