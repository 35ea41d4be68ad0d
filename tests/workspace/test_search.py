import os

import pytest

from sessions_app.workspace.tools.search import SKIPPED_IGNORED
from tests.workspace.support import Team

FILES = ["a.py", "src/b.py", "src/deep/c.ts", "src/[id].js", ".github/d.yml", "debug.log", "build/e.py"]


async def found_by(agent, tool, **arguments):
    return (await agent.does(tool, **arguments)).removesuffix(f"\n{SKIPPED_IGNORED}")


@pytest.fixture(autouse=True, params=["on", "off"])
def files(team, request, monkeypatch):
    monkeypatch.setenv("RETINUE_SANDBOX", request.param)
    team.write(dict.fromkeys(FILES, "one\r\nneedle\r\n") | {".gitignore": "*.log\nbuild/\n"})


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", "a.py src/b.py"),
        ("*.ts, *.py", "a.py src/b.py src/deep/c.ts"),
        ("./*.py", "a.py"),
        ("src/**/*.{py,ts}", "src/b.py src/deep/c.ts"),
        ("src/[id].js", "src/[id].js"),
        ("**/*", ".github/d.yml .gitignore a.py src/[id].js src/b.py src/deep/c.ts"),
        ("*.log", "No files match."),
    ],
)
async def test_glob(agent, pattern, found):
    assert (await found_by(agent, "glob", pattern=pattern)).split() == found.split()


async def test_grep(team, agent):
    team.commit()
    assert await found_by(agent, "grep", pattern="needle$", glob="*.py") == "a.py:2:needle\nsrc/b.py:2:needle"
    assert (
        await found_by(agent, "grep", pattern="(?i)NEED", path="src", glob="deep/*")
        == "src/deep/c.ts:2:needle"
    )
    assert await found_by(agent, "grep", pattern="needle", path="debug.log") == "debug.log:2:needle"
    assert await found_by(agent, "grep", pattern="--files|repositoryformat") == "No matches."
    assert "unclosed group" in await agent.fails("grep", pattern="(")
    assert "outside" in await agent.fails("glob", pattern="../*")


async def test_results_are_bounded_and_odd_files_do_no_harm(team, agent):
    team.write(
        {"many": "hay\n" * 100_000, "wide": "straw " * 500_000, os.fsdecode(b"caf\xe9"): b"chaff \xff\n"}
    )
    os.mkfifo(team.root / "pipe")
    assert (
        "Narrow the search" in (many := await found_by(agent, "grep", pattern="hay")) and len(many) < 40_000
    )
    assert len(await found_by(agent, "grep", pattern="straw")) < 1000
    assert await found_by(agent, "grep", pattern="chaff") == "caf\\xe9:1:chaff \ufffd"


async def test_a_subfolder_follows_its_repositorys_rules(team):
    team.write({"src/x.log": ""})
    team.commit()
    agent = Team(team.base, team.root / "src").agent(unsandboxed=True)
    assert await found_by(agent, "glob", pattern="*.log") == "No files match."
    await agent.shell("touch y.log y.txt")
    assert list(agent.changes) == ["y.txt"]


@pytest.mark.parametrize("in_git", [True, False])
async def test_rules_above_an_unrelated_folder_hide_nothing(team, in_git):
    team.write({".gitignore": "*\n"})  # as in a home folder whose settings are kept in git
    if in_git:
        team.commit()
    agent = Team(team.base, team.root / "src").agent(unsandboxed=True)
    assert await found_by(agent, "glob", pattern="*.py") == "b.py"
    assert await found_by(agent, "grep", pattern="needle", path="deep") == "deep/c.ts:2:needle"


async def test_grep_in_a_folder_follows_the_rules_above_it_unless_they_ignore_it(team, agent):
    team.write(
        {".gitignore": "*.js\n/*/deep\nbuild/**\nbuild\n", "a (b)/deep/x": "needle", "a (b)/y": "needle"}
    )
    assert await found_by(agent, "grep", pattern="needle", path="src") == "src/b.py:2:needle"
    assert await found_by(agent, "grep", pattern="needle", path="a (b)") == "a (b)/y:1:needle"
    assert await found_by(agent, "grep", pattern="needle", path="build") == "build/e.py:2:needle"


async def test_a_search_says_when_it_skipped_ignored_files_and_can_include_them(team, agent):
    assert await agent.does("glob", pattern="*.log") == f"No files match.\n{SKIPPED_IGNORED}"
    assert await agent.does("glob", pattern="*.log", include_ignored=True) == "debug.log"
    assert (
        await agent.does("grep", pattern="needle", glob="e.py", include_ignored=True) == "build/e.py:2:needle"
    )
    team.write({"src/deep/x.log": "needle"})
    assert (await agent.does("grep", pattern="needle", path="src")).endswith(SKIPPED_IGNORED)
    assert await agent.does("grep", pattern="needle", path="src", glob="*.py") == "src/b.py:2:needle"


async def test_grep_shows_lines_around_a_match(team, agent):
    team.write({"src/f": "1\r\n2\r\nhit\r\n4\r\n5\r\n6\r\nhit\r\n"})
    found = await agent.does("grep", pattern="hit", path="src", context=1)
    assert found.split() == ["src/f-2-2", "src/f:3:hit", "src/f-4-4", "src/f-6-6", "src/f:7:hit"]
