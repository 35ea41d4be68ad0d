import asyncio
import os
import random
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
    changes = (await team.workspace.undo(authors=list(authors)))["changes"]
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


@seeded(15)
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
            listing = "find . -name .git -prune -o -printf '%p %y %l\\n' -type f -exec cat {} + | sort"
            private = await team.agent("p", copy="c").shell(listing)
            assert not (await team.workspace.merge(key="m", author="p", copy="c"))["merge"]["conflicts"]
            assert await team.agent("p").shell(listing) == private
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


CODE = st.lists(st.sampled_from([b"\n", b"\n", b"    pass\n", b"def f():\n"]), max_size=6)


@seeded(300)
@given(CODE, CODE.filter(bool), CODE, st.booleans())
def test_a_change_that_both_sides_made_is_made_once_or_conflicts(above, block, below, is_removal):
    short, long = b"".join([b"-\n", *above, *below]), b"".join([b"-\n", *above, *block, *below])
    base, changed = (long, short) if is_removal else (short, long)
    merged = diffs.merge(b"1\n" + base, b"1\n" + changed, b"2\n" + changed)
    assert merged in (b"2\n" + changed, None)


def test_a_change_that_both_sides_made_beside_another_is_made_once_or_conflicts():
    chance = random.Random(1)

    def lines(least, most):
        return b"".join(
            chance.choices([b"\n", b"\n", b"pass\n", b"def f():\n"], k=chance.randint(least, most))
        )

    for _ in range(3000):
        above, gap, below = lines(0, 5), lines(0, 2), lines(0, 5)
        shared = chance.sample([b"", lines(1, 5)], 2)
        own, order = chance.sample([b"", b"1\n", b"2\n"], 2), chance.choice([1, -1])
        base, ours, theirs = (
            above + gap.join([own[has_own], shared[has_shared]][::order]) + below
            for has_own, has_shared in ((0, 0), (0, 1), (1, 1))
        )
        assert diffs.merge(base, ours, theirs) in (theirs, None)


def test_like_changes_on_either_side_of_a_line_that_is_not_repeated_merge():
    assert diffs.merge(b"a\n\nb\n", b"x\n\na\n\nb\n", b"a\n\nb\n\ny\n") == b"x\n\na\n\nb\n\ny\n"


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
    assert (await team.undo("a", path="early"))["paths"] == ["early"]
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


async def test_a_large_file_that_was_overwritten_is_named_and_nothing_is_undone(team, agent):
    team.write({"z-huge": "", "a": "x"})
    os.truncate(team.root / "z-huge", 1 << 30)
    await agent.shell("echo y > z-huge; echo y > a")
    assert agent.changes["z-huge"]["detail"] == "NOT_KEPT"
    with pytest.raises(WorkspaceError, match="z-huge"):
        await team.undo("a")
    assert team.read("a") == "y\n"
    assert (await team.patch("a")).startswith(b"Left out, as it is too large: z-huge\n")


@pytest.mark.parametrize("command", ["rm huge", "mv huge moved", "chmod +x huge", "truncate -s 70M new"])
async def test_a_large_file_that_was_removed_moved_or_made_is_undone_and_redone(team, agent, command):
    def sizes():
        return {file.name: (file.stat().st_size, file.stat().st_mode) for file in team.root.iterdir()}

    team.write({"huge": "the start"})
    os.truncate(team.root / "huge", 70 << 20)
    start = sizes()
    await agent.shell(command)
    end = sizes()
    assert {change["detail"] for change in agent.changes.values()} <= {"NOT_IN_PATCH", "MODE"}
    await team.undo("a")
    assert sizes() == start and team.workspace.opened.folder.read("huge", 9) == b"the start"
    await team.redo()
    assert sizes() == end


async def test_undo_follows_no_planted_symlink(team, agent):
    team.write({"d/f": "x"})
    (team.base / "outside").mkdir()
    await agent.shell("rm d/f")
    (team.root / "d").rmdir()
    (team.root / "d").symlink_to(team.base / "outside")
    with pytest.raises(WorkspaceError, match="d/f"):
        await team.workspace.undo(authors=["a"])
    assert list((team.base / "outside").iterdir()) == []


async def test_a_dry_run_says_what_an_undo_then_does(team, agent):
    team.write({"f": "1\n"})
    await agent.shell("echo 2 >> f; mkdir d; touch d/new")
    tree = team.tree()
    preview = await team.undo("a", dry_run=True)
    assert preview == {"paths": ["d/new", "f"], "kept": [], "ignored": [], "refs": []} and team.tree() == tree
    assert await team.undo("a") == preview


@pytest.mark.parametrize("later", ["mv draft final", "echo more >> draft"])
async def test_a_file_that_another_agent_built_on_is_not_undone_alone(team, agent, later):
    await agent.write("draft", "text\n")
    await team.agent("b").shell(later)
    await team.agent("c").shell("rm -f draft")
    with pytest.raises(WorkspaceError, match="draft"):
        await team.undo("a")
    await team.undo("a", "b", "c")
    assert team.tree() == {}


async def test_a_redo_keeps_later_edits_and_refuses_to_destroy_them(team, agent):
    team.write({"f": "1\n2\n3\n"})
    await agent.edit("f", "1", "one")
    await team.undo("a")
    team.write({"f": "mine\n2\n3\n"})
    with pytest.raises(WorkspaceError, match=r"Nothing was redone.* f"):
        await team.redo()
    team.write({"f": "1\n2\n3\n"})
    await team.agent("b").edit("f", "2", "two")
    assert (await team.redo())["paths"] == (await team.redo())["paths"] == ["f"]
    assert team.read("f") == "one\ntwo\n3\n"
    await team.undo("a")
    assert team.read("f") == "1\ntwo\n3\n"


async def test_a_family_goes_back_to_a_checkpoint_and_forward_again(team):
    team.commit()
    trees = {}
    for checkpoint in (1, 5, 9):
        trees[checkpoint] = team.tree()
        standing = {"family": "lead", "checkpoint": checkpoint}
        await team.agent("lead", **standing).shell(f"echo {checkpoint} >> log")
        await team.agent("child", copy=f"c{checkpoint}", **standing).write(f"made{checkpoint}", "x")
        await team.workspace.merge(key=f"m{checkpoint}", author="child", copy=f"c{checkpoint}", **standing)
    end = team.tree()
    for checkpoint, tree in trees.items():
        await team.undo("lead", "child", since=checkpoint)
        assert team.tree() == tree
        await team.redo()
        assert team.tree() == end


async def test_sessions_on_a_folder_and_on_one_inside_it_lose_no_write(team):
    team.write({"pkg/shared": "".join(f"<{n}>\n" for n in range(60))})
    inner = Team(team.base, team.root / "pkg")

    async def work(agent, prefix, numbers):
        for n in numbers:
            await agent.write(f"{prefix}file{n}", f"{n}\n")
            await agent.edit(f"{prefix}shared", f"<{n}>", f"[{n}]")

    await asyncio.gather(work(team.agent(), "pkg/", range(30)), work(inner.agent(), "", range(30, 60)))
    assert [inner.read(f"file{n}") for n in range(60)] == [f"{n}\n" for n in range(60)]
    assert inner.read("shared") == "".join(f"[{n}]\n" for n in range(60))
    await inner.undo("a")
    assert inner.read("shared") == "".join(f"[{n}]\n" if n < 30 else f"<{n}>\n" for n in range(60))


@pytest.mark.parametrize(("typed", "is_written"), [("an x\n", False), ("another line\n", True)])
async def test_an_approved_write_changes_only_the_lines_of_its_preview(team, agent, typed, is_written):
    team.write({"f": "x\n"})
    edit = {"path": "f", "old_string": "x", "new_string": "y", "replace_all": True}
    await team.workspace.preview(tool="edit_file", arguments=edit, key="k")
    team.write({"f": f"x\n{typed}"})
    assert (await agent.call("edit_file", key="k", **edit))["failed"] != is_written
    assert team.read("f") == f"{'y' if is_written else 'x'}\n{typed}"
