import os

import pytest

from tests.workspace.support import Team

FILES = ["a.py", "src/b.py", "src/deep/c.ts", "src/[id].js", ".github/d.yml", "debug.log", "build/e.py"]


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
    assert (await agent.does("glob", pattern=pattern)).split() == found.split()


async def test_grep(team, agent):
    team.commit()
    assert await agent.does("grep", pattern="needle$", glob="*.py") == "a.py:2:needle\nsrc/b.py:2:needle"
    assert await agent.does("grep", pattern="(?i)NEED", path="src", glob="deep/*") == "src/deep/c.ts:2:needle"
    assert await agent.does("grep", pattern="needle", path="debug.log") == "debug.log:2:needle"
    assert await agent.does("grep", pattern="--files|repositoryformat") == "No matches."
    assert "unclosed group" in await agent.fails("grep", pattern="(")
    assert "outside" in await agent.fails("glob", pattern="../*")


async def test_results_are_bounded_and_odd_files_do_no_harm(team, agent):
    team.write(
        {"many": "hay\n" * 100_000, "wide": "straw " * 500_000, os.fsdecode(b"caf\xe9"): b"chaff \xff\n"}
    )
    os.mkfifo(team.root / "pipe")
    assert "Narrow the search" in (many := await agent.does("grep", pattern="hay")) and len(many) < 40_000
    assert len(await agent.does("grep", pattern="straw")) < 1000
    assert await agent.does("grep", pattern="chaff") == "caf\\xe9:1:chaff \ufffd"


async def test_a_subfolder_follows_its_repositorys_rules(team):
    team.write({"src/x.log": ""})
    team.commit()
    agent = Team(team.base, team.root / "src").agent(unsandboxed=True)
    assert await agent.does("glob", pattern="*.log") == "No files match."
    await agent.shell("touch y.log y.txt")
    assert list(agent.changes) == ["y.txt"]


@pytest.mark.parametrize("in_git", [True, False])
async def test_rules_above_an_unrelated_folder_hide_nothing(team, in_git):
    team.write({".gitignore": "*\n"})  # as in a home folder whose settings are kept in git
    if in_git:
        team.commit()
    agent = Team(team.base, team.root / "src").agent(unsandboxed=True)
    assert await agent.does("glob", pattern="*.py") == "b.py"
    assert await agent.does("grep", pattern="needle", path="deep") == "deep/c.ts:2:needle"


async def test_grep_in_a_folder_follows_the_rules_above_it_unless_they_ignore_it(team, agent):
    team.write(
        {".gitignore": "*.js\n/*/deep\nbuild/**\nbuild\n", "a (b)/deep/x": "needle", "a (b)/y": "needle"}
    )
    assert await agent.does("grep", pattern="needle", path="src") == "src/b.py:2:needle"
    assert await agent.does("grep", pattern="needle", path="a (b)") == "a (b)/y:1:needle"
    assert await agent.does("grep", pattern="needle", path="build") == "build/e.py:2:needle"
