import asyncio
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sessions_app.workspace.files import editing, encodings
from sessions_app.workspace.types import WorkspaceError
from tests.workspace.support import Agent, Operations, Team, seeded

SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("\n", "\r\n", 2).encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
async def test_a_file_reads_edits_and_rewrites_the_same_however_it_was_saved(team, agent, save):
    team.write({"f": save("one\ncafé €\nthree\nfour")})
    (team.root / "f").chmod(0o751)
    assert await agent.read("f") == "one\ncafé €\nthree\nfour"
    await agent.edit("f", "é €\nthree", "è\n3")
    assert (team.root / "f").read_bytes() == save("one\ncafè\n3\nfour")
    await agent.write("f", "1\ncafè\n3\n4")
    assert (team.root / "f").read_bytes() == save("1\ncafè\n3\n4")
    assert (team.root / "f").stat().st_mode & 0o777 == 0o751


@pytest.mark.parametrize("saved", sorted(SAVED_AS.keys() - {"cr"}))
async def test_an_undo_keeps_anothers_line_however_the_file_was_saved(team, agent, saved):
    team.write({"f": SAVED_AS[saved]("one\ncafé\nthree\n")})
    await agent.edit("f", "one", "1")
    await team.agent("b").edit("f", "three", "3")
    await team.workspace.undo(authors=["a"])
    assert (team.root / "f").read_bytes() == SAVED_AS[saved]("one\ncafé\n3\n")


async def test_a_tilde_means_the_home_folder(team, agent, monkeypatch):
    monkeypatch.setenv("HOME", str(team.base))
    assert "outside" in await agent.fails("write_file", path="~/.bashrc", content="x")
    await agent.write("~/project/f", "x")
    assert list(team.tree()) == ["f"]


def below_note(text):
    note, _, rest = text.partition("\n")
    assert note.startswith("[This file is not UTF-8.")
    return rest


async def test_bytes_that_are_not_text_survive_a_rewrite(team, agent):
    team.write({"f": b"\xc3\xa9 \xff\nold\n"})
    await agent.write("f", below_note(await agent.read("f")).replace("old", "new"))
    assert (team.root / "f").read_bytes() == b"\xc3\xa9 \xff\nnew\n"


@pytest.mark.parametrize(
    "comment",
    [
        "設定を読み込む。失敗したら終了".encode("shift_jis"),
        "读取配置文件，失败时退出".encode("gbk"),
        b"\xc3\xa9 \xff",
    ],
    ids=["shift-jis", "gbk", "stray byte"],
)
async def test_a_changed_line_keeps_its_bytes_in_any_encoding(team, agent, comment):
    team.write({"f": b"x = one # %s\r\n" % comment})
    line = below_note(await agent.read("f"))
    await agent.edit("f", line, line.replace("one", "two"))
    await agent.write("f", below_note(await agent.read("f")).replace("two", "three"))
    assert (team.root / "f").read_bytes() == b"x = three # %s\r\n" % comment


async def test_utf8_is_not_mixed_into_a_file_that_holds_some_by_chance(team, agent):
    team.write({"f": "x # 读取配置文件，失败时退出".encode("gbk")})
    assert "not UTF-8" in await agent.fails("edit_file", path="f", old_string="x", new_string="漢")


async def test_text_that_the_encoding_cannot_hold_is_refused(team, agent):
    team.write({"f": b"caf\xe9"})
    edit = {"path": "f", "old_string": "caf", "new_string": "漢"}
    assert "cp1252 cannot hold" in await agent.fails("edit_file", **edit, encoding="Windows-1252")
    for name in ("klingon", "zlib", "punycode", "a\0"):
        assert "not a known encoding" in await agent.fails("edit_file", **edit, encoding=name)


@pytest.mark.parametrize("padding", [0, 40_000], ids=["small", "large"])
@pytest.mark.parametrize(
    ("encoding", "old", "new"),
    [
        ("gbk", "登录", "退出"),
        ("shift_jis", "表示", "終了"),
        ("cp1252", "café", "€"),
        ("utf-16-le", "é", "漢"),
    ],
)
async def test_a_named_encoding_is_read_and_written(team, agent, encoding, old, new, padding):
    rest = "pad\r\n" * padding
    team.write({"f": f"// {old}\r\n{rest}".encode(encoding)})
    assert (await agent.read("f", encoding=encoding)).startswith(f"// {old}\n")
    await agent.edit("f", old, new, encoding=encoding)
    assert (team.root / "f").read_bytes() == f"// {new}\r\n{rest}".encode(encoding)
    await agent.does("write_file", path="g", content=old, encoding=encoding)
    assert (team.root / "g").read_bytes() == old.encode(encoding)
    await agent.does("write_file", path="g", content=old, encoding="utf-8")
    assert team.read("g") == old


async def test_a_picture_is_shown_whatever_its_name(team, agent):
    Image.new("RGB", (3000, 30), "red").save(team.root / "wide", "PNG")
    team.write({"cut.png": (team.root / "wide").read_bytes()[:60]})
    (picture,) = (await agent.call("read_file", path="wide"))["pictures"]
    assert (picture["media_type"], picture["width"], picture["height"]) == ("image/png", 2000, 20)
    assert "damaged" in await agent.fails("read_file", path="cut.png")


@pytest.mark.parametrize("count", [30, 30_000], ids=["small", "large"])
async def test_a_file_is_replaced_only_once_every_part_has_been_read(team, agent, count):
    team.write({"f": "line\r\n" * count})
    third = count // 3
    for first in (2 * third + 1, 1):
        await agent.read("f", offset=first, limit=third)
    assert "only in part" in await agent.fails("write_file", path="f", content="x")
    await agent.read("f", offset=third + 2, limit=third)
    assert "only in part" in await agent.fails("write_file", path="f", content="x")
    await agent.read("f", offset=third + 1, limit=1)
    await agent.write("f", "x")


async def test_parts_of_different_versions_do_not_add_up(team, agent):
    team.write({"f": "one\ntwo\n"})
    await agent.read("f", limit=1)
    team.write({"f": "ONE\ntwo\n"})
    await agent.read("f", offset=2)
    assert "only in part" in await agent.fails("write_file", path="f", content="x")


lines = st.lists(st.tuples(st.sampled_from(["a", "b", "é", ""]), st.sampled_from(["\n", "\r\n"])), max_size=8)


@seeded(200)
@given(lines, lines, st.text("abc\n", max_size=8))
def test_an_edit_changes_only_what_it_names(head, tail, new):
    before, after = ("".join(map("".join, part)).encode() for part in (head, tail))
    edited, _ = editing.edit(before + b"X\r\nY" + after, "X\nY", new, False)
    assert edited == before + new.replace("\n", "\r\n").encode() + after


@seeded(200)
@given(
    st.binary(max_size=40).filter(
        lambda content: b"\0" not in content and not content.startswith(encodings.ANY_MARK)
    )
)
def test_rewriting_what_was_read_changes_nothing(content):
    assert (
        editing.rewrite(content, editing.as_read(encodings.encoding_of(content).decode(content))) == content
    )


@pytest.mark.parametrize(
    ("old", "cause"),
    [("x", "more than once"), ("y", "not in the file"), ("x  x", "whitespace"), ("", "empty")],
)
async def test_an_unclear_edit_is_refused(team, agent, old, cause):
    team.write({"f": "x x"})
    assert cause in await agent.fails("edit_file", path="f", old_string=old, new_string="z")
    assert "2 places" in await agent.edit("f", "x", "z", replace_all="true")
    assert team.read("f") == "z z"


async def test_only_a_file_known_as_it_is_now_may_be_replaced(team, agent):
    team.write({"f": "one\ntwo\n"})
    assert "not read" in await agent.fails("write_file", path="f", content="x")
    await agent.read("./f")
    await team.agent("b").edit("f", "one", "1")
    await agent.edit("f", "two", "2")
    assert "changed since" in await agent.fails("write_file", path="f", content="x")
    await agent.read(str(team.root / "f"))
    await agent.edit("f", "2", "II")
    await agent.write("f", "x")
    assert team.read("f") == "x"


@pytest.mark.parametrize("count", [3000, 40_000])
async def test_following_the_advice_reads_a_whole_file(team, agent, count):
    content = "".join(f"line {n}\n" for n in range(count)) + "é" * 120_000 + "\nend"
    team.write({"f": content.replace("\n", "\r\n")})
    whole, place = "", {}
    while advice := re.search(r"\n\[Lines? .*Read on with (.*)\.\]$", part := await agent.read("f", **place)):
        assert len(part) < 51_000
        place = dict(pair.split("=") for pair in advice[1].split(", "))
        whole += part[: advice.start() + ("column" not in place)]
    assert whole + part == content
    assert await agent.read("f", offset=-1) == f"[From line {count + 2}.]\nend"
    assert "past the end" in await agent.fails("read_file", path="f", offset=count + 5)


async def test_a_huge_file_is_read_in_part_and_not_edited(team, agent):
    team.write({"log": "first\n" * 2000})
    os.truncate(team.root / "log", 1 << 30)
    assert await agent.read("log", limit=1) == "first\n[Lines 1 to 1. Read on with offset=2.]"
    assert "64 MB" in await agent.fails("edit_file", path="log", old_string="first", new_string="x")


async def test_what_is_not_a_text_file(team, agent):
    team.write({"binary": b"\0\1", "empty": "", "folder/inner/f": ""})
    os.mkfifo(team.root / "pipe")
    assert "binary" in await agent.fails("read_file", path="binary")
    assert "pipe" in await agent.fails("read_file", path="pipe")
    assert "regular" in await agent.fails("write_file", path="pipe", content="")
    assert "empty" in await agent.read("empty")
    assert await agent.read("folder") == "inner/"
    assert "No such file" in await agent.fails("read_file", path="missing")
    for path in ("a\0b", "empty/x", "x" * 5000, "\ud800", ""):
        await agent.fails("write_file", path=path, content="")
    assert "path" in await agent.fails("read_file")


async def test_a_symlink_inside_the_workspace_is_followed_and_kept(team, agent):
    team.write({"real/naïve 文.txt": "old"})
    (team.root / "link").symlink_to("real/naïve 文.txt")
    await agent.read("link")
    await agent.write("real/naïve 文.txt", "new")
    await agent.edit("link", "new", "newer")
    assert (team.root / "link").is_symlink() and team.read("link") == "newer"
    assert list(agent.changes) == ["real/naïve 文.txt"]


async def test_file_tools_do_not_leave_the_workspace_or_enter_git(team, agent):
    (team.base / "outside").write_text("private")
    (team.root / "up").symlink_to("..")
    (team.root / "dangling").symlink_to("../planted")
    for path in ("../outside", "up/outside", str(team.base / "outside")):
        assert "outside the workspace" in await agent.fails("read_file", path=path)
        await agent.fails("grep", pattern="private", path=path)
    for path in ("dangling", "up/planted", ".git/hooks/pre-commit", "sub/.GIT/config"):
        await agent.fails("write_file", path=path, content="x")
    assert not (team.base / "planted").exists()
    assert "only read" in await team.agent(access="READ_ONLY").fails("write_file", path="f", content="")


async def test_file_tools_hold_while_a_command_swaps_a_folder_for_a_symlink(team, agent):
    (team.base / "outside").mkdir()
    (team.base / "outside/f").write_text("private")
    team.write({"real/f": "public"})
    swap = "os.rename('real', 'd'); os.rename('d', 'real'); os.rename('link', 'd'); os.rename('d', 'link')"
    (team.root / "link").symlink_to(team.base / "outside")
    swapper = team.elsewhere(
        f"os.chdir(team.root); open('going', 'w')\nwhile True:\n  try: {swap}\n  except OSError: pass"
    )
    try:
        await team.until("going")
        texts = [(await agent.call("read_file", path="d/f"))["text"] for _ in range(5000)]
        for _ in range(200):
            await agent.call("edit_file", path="d/f", old_string="p", new_string="p!")
    finally:
        swapper.kill()
        swapper.wait()
    assert "private" not in texts
    assert [file.read_text() for file in (team.base / "outside").iterdir()] == ["private"]


async def test_a_data_folder_under_the_root_is_hidden(tmp_path):
    data = tmp_path / "share/data"
    data.mkdir(parents=True)
    (data / "key").write_text("private")
    (tmp_path / "link").symlink_to(data)
    agent = Agent(Operations(tmp_path, data / "state", [data]), "a")
    for path in ("share/data/key", "link/key"):
        await agent.fails("read_file", path=path)
    assert await agent.does("grep", pattern="private") == "No matches."
    await agent.shell("mv share moved; echo x > share/data/key")
    assert "private" not in await agent.shell("cat */data/key")
    assert (data / "key").read_text() == "private" and agent.changes == {}


async def test_a_root_inside_the_data_folder_sees_only_itself(tmp_path):
    team = Team(tmp_path, tmp_path / "data/workspaces/1")
    (team.data / "key").write_text("private")
    await team.agent().write("f", "mine")
    assert await team.agent().shell("cat f ../../key 2>/dev/null") == "mine\n[exit code 1]"


async def test_editors_in_several_processes_lose_nothing(team):
    team.write({"list": "".join(f"todo {n};\n" for n in range(60))})
    edit = "team.agent(f'a{n}').edit('list', f'todo {n};', f'done {n};')"
    others = [team.elsewhere(f"await asyncio.gather(*({edit} for n in range({i}, 60, 3)))") for i in range(3)]
    assert [await asyncio.to_thread(other.wait) for other in others] == [0, 0, 0]
    assert team.read("list") == "".join(f"done {n};\n" for n in range(60))
    await team.workspace.undo(authors=["a7"])
    assert team.read("list") == "".join(f"{'todo' if n == 7 else 'done'} {n};\n" for n in range(60))


async def test_a_preview_is_the_diff_that_the_edit_then_makes(team, agent):
    team.write({"f": "a\nb\n"})
    arguments = {"path": "f", "old_string": "b", "new_string": "c"}
    preview = await team.workspace.preview(tool="edit_file", arguments=arguments)
    assert team.read("f") == "a\nb\n"
    await agent.does("edit_file", **arguments)
    assert preview == agent.changes["f"]["diff"] == "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"


async def test_survey(team):
    team.commit()
    survey = await team.workspace.survey()
    assert (survey["root"], survey["is_git"], survey["has_sandbox"]) == (str(team.root), True, True)
    with pytest.raises(WorkspaceError, match="not a folder"):
        await Operations(team.root / "missing", team.data).survey()
