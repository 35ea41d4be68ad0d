"""No tool shows an agent a login from a repository's settings."""

import time

import pytest

from sessions_app.workspace.conventions.bounded_files import ConventionFiles, Problems
from sessions_app.workspace.git.logins import without_logins
from tests.support.scenarios import by_hand

SETTINGS = (".git/config", ".git/modules/vendor/lib/config", "app/.git/config")


async def test_a_login_reaches_no_tool(team, agent):
    team.write({"src/config": "https://plain@example.com/\n"})
    team.commit()
    by_hand(
        "git init -q app; git init -q --bare .git/modules/vendor/lib; ln -s .git/config link\n"
        + "".join(
            f"git config -f {p} remote.origin.url https://una:a@hunter2@example.com/p\n" for p in SETTINGS
        )
        + "git config http.extraHeader 'Authorization: hunter2'",
        team.root,
    )
    shown = [await agent.read(path) for path in (*SETTINGS, "link", f"{team.root}/.git/../.git/config")]
    shown += [await agent.shell(f"cat {path}") for path in SETTINGS]
    assert all("https://example.com/p" in text and "hunter2" not in text for text in shown), shown
    for path in (*SETTINGS, "link"):
        assert "read_file" in await agent.fails("grep", pattern="hunter2", path=path)
    for path in (".", ".git", ".git/modules", "app/.git"):
        assert await agent.does("grep", pattern="hunter2", path=path, include_ignored=True) == "No matches."
    assert "plain@" in await agent.read("src/config") and "plain@" in await agent.does(
        "grep", pattern="plain"
    )


def test_instructions_cannot_bring_in_a_repositorys_settings(team):
    by_hand("git init -q; ln -s .git/config AGENTS.md", team.root)
    files = ConventionFiles(team.workspace.opened.folder, Problems())
    assert files.read("AGENTS.md") is None and files.read(".git/config") is None
    assert "may hold a login" in files.problems.listed()[0]


def test_a_long_url_is_looked_through_in_linear_time():
    content, began = b'# @\n[remote "a"]\nurl = ssh://' + b":" * 100_000 + b"\n", time.thread_time()
    assert without_logins(content) == content and time.thread_time() - began < 1


LOGIN = "remote.origin.url https://una:hunter2@example.com/p"


@pytest.mark.parametrize("copy", ["", "c"])
async def test_a_login_deeper_down_or_in_an_included_file_reaches_no_tool(team, copy):
    team.write({".gitignore": "vendor\nmine*\n"})
    team.commit()
    files = ("vendor/org/lib/.git/config", "mine", "mine too", "vendor/org/lib/own")
    by_hand(
        "git init -q vendor/org/lib; git config include.path ../mine\n"
        "git config -f mine include.path 'mine too'\n"
        "git -C vendor/org/lib config includeIf.onbranch:other.path ../own\n"
        + "".join(f"git config -f '{path}' {LOGIN}\n" for path in files),
        team.root,
    )
    agent = team.agent("c", copy=copy)
    for path in files:
        for text in (await agent.read(path), await agent.shell(f"cat '{path}'")):
            assert "https://example.com/p" in text and "hunter2" not in text, path
    assert await agent.does("grep", pattern="hunter2", include_ignored=True) == "No matches."


async def test_a_repository_that_a_command_moves_deeper_keeps_its_login(team, agent):
    team.commit()
    by_hand(f"git init -q app; git -C app config {LOGIN}", team.root)
    await agent.shell("mkdir -p a/b; mv app a/b")
    assert "https://example.com/p" in await agent.shell("git -C a/b/app remote -v")
    assert "hunter2" in team.read("a/b/app/.git/config")


async def test_an_included_file_that_git_tracks_is_shown_as_it_is(team, agent):
    team.write({".gitconfig": "[credential]\n\thelper = cache\n"})
    team.commit()
    team.git("config", "include.path", "../.gitconfig")
    assert await agent.shell("git status --short") == "[exit code 0]"
