import asyncio
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions_app.workspace.files import diffs
from sessions_app.workspace.types import WorkspaceError
from tests.workspace.support import Team, seeded


async def check_round_trip(team, start, start_for_git, *authors):
    """Undo gives the first tree back, and the patch takes that to the last."""
    end = team.tree(as_git_sees_it=True)
    patch = await team.patch(*authors)
    changes = await team.workspace.undo(authors=list(authors))
    assert {change["type"] for change in changes} <= {"NONE"}
    assert team.tree() == start and await team.patch(*authors) == b""
    if end != start_for_git:
        team.git("apply", "--whitespace=nowarn", input=patch)
    assert team.tree(as_git_sees_it=True) == end


async def test_every_kind_of_change_is_undone_and_patched(team, agent):
    team.write(
        {"crlf": "a\r\nb\r\n", "bare": "a\nb", "latin": b"caf\xe9\n", "blob": b"\0\1" * 99, "empty": ""}
    )
    team.write({"old/deep/f": "moved\n", "script": "x\n", "secret": "x\n", "file": "x\n", "folder/f": "x\n"})
    (team.root / "link").symlink_to("crlf")
    (team.root / "secret").chmod(0o600)
    (team.root / "old").chmod(0o750)
    start = team.tree(), team.tree(as_git_sees_it=True)
    await agent.edit("crlf", "b", "c")
    await agent.edit("latin", "caf", "th")
    await agent.write('new/er/a "q" \t é.txt', "x")
    await team.agent("b").shell(r"""echo >> bare; head -c 999 /dev/urandom >> blob; rm empty secret link file
        mv old renamed; chmod +x script; echo x > link; ln -s bare $'odd\xff\n'; mkdir -p file hollow/x
        touch file/f; rm -r folder; echo y > folder""")
    await check_round_trip(team, *start, "a", "b")


NAMES = st.sampled_from(["a", "b", "a/x", "a/y", "b/x", "a/x/z"])
COMMANDS = st.sampled_from(
    [
        "echo $RANDOM >> {0}",
        "rm -r {0}",
        "mkdir -p {0}",
        "mv {0} {1}",
        "ln -s x {0}",
        "chmod 700 {0}",
        "sed -i 1d {0}",
    ]
)


@seeded(25)
@given(
    st.lists(st.tuples(st.sampled_from("pq"), COMMANDS, NAMES, NAMES), min_size=2, max_size=6), st.booleans()
)
def test_any_history_can_be_merged_undone_and_patched(history, isolated):
    async def play(team):
        team.write({"a/x": "1\n2\n", "b": "3"})
        team.commit()
        start = team.tree(), team.tree(as_git_sees_it=True)
        for author, command, *names in history:
            await team.agent(author, copy="c" * isolated).shell(command.format(*names))
        if isolated:
            private = Team(team.base, next(team.data.glob("state/*/copies/c"))).tree()
            assert not (await team.workspace.merge(key="m", author="p", copy="c"))["conflicts"]
            assert team.tree() == private
        await check_round_trip(team, *start, "p", "q")

    with tempfile.TemporaryDirectory() as base, asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(play(Team(Path(base))))


@seeded(200)
@given(st.lists(st.sampled_from(["keep", "ours", "theirs", "drop"]), max_size=12))
def test_changes_to_different_lines_merge(fates):
    def side(*made):
        lines = [(n, fate if fate in made else "old") for n, fate in enumerate(fates)]
        return "".join(f"{fate} {n}\n" for n, fate in lines if fate != "drop").encode()

    assert diffs.merge(side(), side("ours", "drop"), side("theirs")) == side("ours", "drop", "theirs")


@pytest.mark.parametrize(
    ("ours", "theirs"), [(b"x\n", b"y\n"), (b"a\nx\n", b"a\ny\n"), (b"a", b"a\ny\n"), (b"", b"y\n")]
)
def test_changes_to_one_place_conflict(ours, theirs):
    assert diffs.merge(b"a\n", ours, theirs) is None


async def test_undo_keeps_later_edits_elsewhere_and_the_rest_still_patches(team, agent):
    team.write({"f": "1\n2\n3\n"})
    await agent.edit("f", "1", "one")
    await team.agent("b").edit("f", "2", "two")
    team.write({"f": "one\ntwo\nthree\n"})
    await team.workspace.undo(authors=["a"])
    assert team.read("f") == "1\ntwo\nthree\n"
    team.write({"f": "1\n2\n3\n"})
    team.git("apply", input=await team.patch("b"))
    assert team.read("f") == "1\ntwo\n3\n"


async def test_undo_refuses_whole_where_it_would_destroy_a_later_edit(team, agent):
    await agent.write("early", "x\n")
    await agent.write("d/late", "x\n")
    team.write({"d/late": "x\nthe user's\n"})
    tree = team.tree()
    with pytest.raises(WorkspaceError, match="d/late"):
        await team.workspace.undo(authors=["a"])
    assert team.tree() == tree
    assert [change["path"] for change in await team.workspace.undo(authors=["a"], path="early")] == ["early"]
    assert list(team.tree()) == ["d", "d/late"]


async def test_read_only_folders_are_undone_too(team, agent):
    team.write({"old/f": "x"})
    (team.root / "old").chmod(0o555)
    start = team.tree()
    await agent.shell("chmod +w old; rm -r old; mkdir -p new/d; touch new/d/f; chmod -R a-w new")
    await team.workspace.undo(authors=["a"])
    assert team.tree() == start


async def test_a_shared_folder_goes_with_its_last_file(team, agent):
    await agent.write("d/e/one", "")
    await team.agent("b").write("d/e/two", "")
    await team.workspace.undo(authors=["a"])
    assert list(team.tree()) == ["d", "d/e", "d/e/two"]
    await team.workspace.undo(authors=["b"], path="d/e/two")
    assert team.tree() == {}


async def test_a_file_too_large_to_keep_is_named_and_nothing_is_undone(team, agent):
    team.write({"z-huge": "", "a": "x"})
    os.truncate(team.root / "z-huge", 1 << 30)
    await agent.shell("rm z-huge; echo y > a")
    with pytest.raises(WorkspaceError, match="z-huge"):
        await team.workspace.undo(authors=["a"])
    assert team.read("a") == "y\n"
    assert (await team.patch("a")).startswith(b"Left out, as it is too large: z-huge\n")


async def test_undo_follows_no_planted_symlink(team, agent):
    team.write({"d/f": "x"})
    (team.base / "outside").mkdir()
    await agent.shell("rm d/f")
    (team.root / "d").rmdir()
    (team.root / "d").symlink_to(team.base / "outside")
    with pytest.raises(WorkspaceError, match="d/f"):
        await team.workspace.undo(authors=["a"])
    assert list((team.base / "outside").iterdir()) == []


async def test_a_refused_undo_keeps_a_moved_file_that_is_too_large_to_restore(team, agent, monkeypatch):
    monkeypatch.setattr("sessions_app.workspace.tracking.store.LARGEST_KEPT", 10)
    team.write({"data.bin": "the only copy"})
    await agent.shell("mv data.bin moved.bin")
    for path in (None, "moved.bin", "data.bin"):
        with pytest.raises(WorkspaceError, match="too large"):
            await team.workspace.undo(authors=["a"], path=path)
    assert team.read("moved.bin") == "the only copy"


async def test_an_undo_keeps_what_was_moved_out_of_an_ignored_name(team, agent):
    team.write({".gitignore": ".env\ndata/\n", ".env": "key", "data/rows": "rows", "old": "tracked"})
    await asyncio.sleep(0.05)
    await agent.shell("mv .env .env.bak; mv data kept; mv old new; echo x > made")
    await team.workspace.undo(authors=["a"])
    assert sorted(team.tree()) == [".env.bak", ".gitignore", "kept", "kept/rows", "old"]
