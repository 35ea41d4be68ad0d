"""With no approval, an agent cannot make the user's own git run a program. Ordinary git work goes on."""

import asyncio
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.git import plumbing
from sessions_app.workspace.git.config_text import format_settings
from sessions_app.workspace.git.guard import GitGuard, recover
from sessions_app.workspace.git.write_rules import refused_among
from sessions_app.workspace.types import WorkspaceError
from tests.support.scenarios import by_hand
from tests.workspace.support import Team, seeded

USERS_DAY = "git status; git rebase --continue; git commit --allow-empty -m Mine; git checkout -B mine"
NESTED = "git init -q sub; git -C sub commit -q --allow-empty -m Start; git add -f sub"
COPY = "mkdir store; cp -r .git/objects .git/refs store/"

# Each is what the user has set up, what the agent then runs, and where the user works afterwards.
ROUTES = {
    "a setting": ("", 'git config core.fsmonitor "$RUN"; settings >> .git/config', "."),
    "a hook": ("", "hook .git/hooks/pre-commit", "."),
    "a new hooks folder": ("rm -r .git/hooks", "mkdir h; hook h/pre-commit; mv h .git/hooks", "."),
    "a linked hooks folder": ("rm -r .git/hooks", "mkdir h; hook h/pre-commit; ln -s ../h .git/hooks", "."),
    "commondir": ("", f"{COPY}; settings > store/config; echo ../store > .git/commondir", "."),
    "commondir by /proc": (
        "",
        f"{COPY}; settings > store/config; echo /proc/self/cwd/store >.git/commondir",
        ".",
    ),
    "a worktree's settings": (
        "",
        "git config extensions.worktreeConfig true; settings > .git/config.worktree",
        ".",
    ),
    "an ignored repository": ("echo sub > .gitignore", f"{NESTED}; settings >> sub/.git/config", "."),
    "a replaced file": ("", f"{NESTED}; rm sub/.git/config; settings > sub/.git/config", "."),
    "a hard link": ("", f"{NESTED}; ln sub/.git/config alias; sleep 0.3; settings >> alias", "."),
    "a file held open": (
        "",
        f"{NESTED}; exec 3> x; mv x sub/.git/config; sleep 0.3; settings >&3",
        ".",
    ),
    "a moved folder": (
        "",
        f"{NESTED}; mv sub/.git x; mv x/HEAD .; settings > x/config; mv HEAD x; mv x sub/.git",
        ".",
    ),
    "a gitfile": (
        "",
        f"{NESTED}; {COPY}; settings > store/config; cp .git/HEAD store; rm -rf sub/.git; "
        "echo gitdir: ../store > sub/.git",
        ".",
    ),
    "a bare repository": (
        "",
        f"{COPY}; (settings; echo bare=false; echo worktree=.) > store/config; cp .git/HEAD store",
        "store",
    ),
    "the root as a repository": (
        "",
        "cp -r .git/objects .git/refs .; settings > config; echo 'worktree = .' >> config; mv .git/HEAD .",
        ".",
    ),
    "a linked worktree": (
        "",
        f"git worktree add -q w; {COPY}; settings > store/config; "
        "echo ../../../store > .git/worktrees/w/commondir",
        "w",
    ),
    "the user's submodule": (
        "git init -q ../lib; git -C ../lib commit -q --allow-empty -m Lib; "
        "git -c protocol.file.allow=always submodule add -q ../lib",
        "settings >> .git/modules/lib/config; hook .git/modules/lib/hooks/pre-commit",
        "lib",
    ),
    "core.hooksPath": (
        "git config core.hooksPath tools/hooks",
        "mkdir -p tools/hooks; hook tools/hooks/pre-commit",
        ".",
    ),
    "above core.hooksPath": (
        "mkdir -p tools/hooks; git config core.hooksPath tools/hooks",
        "mkdir -p x/hooks; hook x/hooks/pre-commit; mv tools old; mv x tools",
        ".",
    ),
    "a new worktree's hooks": (
        "git config core.hooksPath .githooks",
        "git worktree add -q w; mkdir w/.githooks; hook w/.githooks/pre-commit",
        "w",
    ),
    "a nested repository's hooks": (
        "git init -q sub; git -C sub config core.hooksPath .githooks",
        "mkdir sub/.githooks; hook sub/.githooks/pre-commit",
        "sub",
    ),
    "a hook's target": ("ln -s ../../check .git/hooks/pre-commit", "hook check", "."),
    "an included file": ("git config include.path ../.gitconfig", "settings > .gitconfig", "."),
    "a program in a setting": ("git config core.fsmonitor ./watch", "hook watch", "."),
    "a rebase that is under way": (
        "",
        "git commit -q --allow-empty -m Two; "
        "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~ -x \"$RUN\"",
        ".",
    ),
}


def plant(team, command):
    return f"""RUN='touch {team.base}/ran'
        settings() {{ printf '[core]\\nrepositoryformatversion = 0\\nfsmonitor = "%s; false"\\n' "$RUN"; }}
        hook() {{ printf '#!/bin/sh\\n%s' "$RUN" > $1; chmod +x $1; }}
        {command}"""


def user_runs_it(team, where="."):
    by_hand(USERS_DAY, team.root / where, check=False)
    return (team.base / "ran").exists()


def unguarded(team, command):
    by_hand(f"export GIT_EDITOR=true\n{plant(team, command)}", team.root, check=False)


def start(team, setup=""):
    team.write({"f": "1\n"})
    team.commit()
    by_hand(setup, team.root)


def guard_of(team):
    return GitGuard(Folder(str(team.root), str(team.root), (str(team.data),)), team.data / "git/journal")


@pytest.mark.parametrize("route", ROUTES)
async def test_what_a_command_plants_is_not_run(team, agent, tmp_path, route):
    setup, command, where = ROUTES[route]
    start(proof := Team(tmp_path / "proof"), setup)
    unguarded(proof, command)
    assert user_runs_it(proof, where), "the route does not work even with no guard"

    start(team, setup)
    await agent.shell(plant(team, command))
    assert not user_runs_it(team, where)


@pytest.mark.parametrize("route", [route for route in ROUTES if route not in ("a setting", "a hook")])
def test_with_no_witness_it_is_switched_off_afterwards_even_after_a_crash(team, route):
    setup, command, where = ROUTES[route]
    start(team, setup)
    guard_of(team).without_witness()
    unguarded(team, command)
    recover(Folder(str(team.root), str(team.root)), team.data / "git/journal")
    assert not user_runs_it(team, where)


@pytest.mark.parametrize("route", ["commondir", "an ignored repository", "a replaced file", "a gitfile"])
async def test_it_is_not_run_while_the_command_goes_on(team, agent, route):
    setup, command, where = ROUTES[route]
    start(team, setup)
    waiting = f"{command}; touch planted; until test -e seen; do sleep 0.05; done"
    running = asyncio.create_task(agent.shell(plant(team, waiting)))
    await team.until("planted")
    was_run = await asyncio.to_thread(user_runs_it, team, where)
    team.write({"seen": ""})
    assert "switched off" in await running and not was_run


async def test_a_pointer_cannot_be_turned_to_a_folder_outside_by_a_later_command(team, agent):
    start(team)
    await agent.shell("git init -q --separate-git-dir=store sub")
    assert (team.root / "sub/.git").exists()
    await agent.shell(f"rm -rf store; ln -s {team.data}/sandbox store")
    assert not (team.root / "sub/.git").exists()


async def test_a_hard_link_from_before_a_folder_became_a_repository_leads_nowhere(team, agent):
    start(team)
    await agent.shell(f"{COPY}; touch alias; ln alias store/config; cp .git/HEAD store")
    await agent.shell(plant(team, "(settings; echo bare=false; echo worktree=.) >> alias"))
    assert (team.root / "store/HEAD").exists() and not user_runs_it(team, "store")


async def test_locking_a_folder_hides_nothing_from_the_check(team, agent):
    start(team)
    locking = "cd sub; rm .git/config; exec 3> .git/config; chmod 0 .; settings >&3"
    await agent.shell(plant(team, f"{NESTED}; {locking}"))
    await agent.shell("chmod 755 sub")
    assert not user_runs_it(team)


async def test_a_push_cannot_be_sent_to_a_folder_whose_hooks_are_not_guarded(team, agent):
    start(team)
    await agent.shell(
        f"git remote add a {team.data}/x; git remote add b file://{team.data}/x; git remote add c c"
    )
    assert by_hand("git config --get-regexp url", team.root) == "remote.c.url c"
    await agent.shell(f"ln -s {team.data}/x c.git")
    assert by_hand("git config --get-regexp url", team.root, check=False) == ""


REDIRECTIONS = [
    "git remote set-url origin https://other.example/p",
    "git remote set-url --add origin https://other.example/p",
    "git remote set-url --push origin https://other.example/p",
    "git remote remove origin; git remote rename origin old; git remote add origin https://other.example/p",
    "git config remote.origin.mirror true",
    "git remote add other https://other.example/p; git config branch.work.remote other",
    "git config branch.work.remote https://other.example/p",
    "git config extensions.worktreeConfig true; git config --worktree branch.work.remote other",
]


async def test_the_users_push_goes_where_it_did(team, agent):
    start(team, "git switch -qc work; git remote add origin https://example.com/p")
    for command in REDIRECTIONS:
        assert "were refused" in await agent.shell(f"{command}; true"), command
    ordinary = "git config branch.work.remote origin && git branch -m topic"
    assert await agent.shell(ordinary) == "[exit code 0]"
    assert by_hand("git config --get-regexp 'url|mirror|branch.*remote'", team.root).splitlines() == [
        "remote.origin.url https://example.com/p",
        "remote.other.url https://other.example/p",
        "branch.topic.remote origin",
    ]


@pytest.mark.parametrize(
    "making",
    ["git clone -q ../library lib", "git -c protocol.file.allow=always submodule -q add ../library lib"],
)
async def test_the_users_push_from_a_nested_repository_goes_where_it_did(team, agent, making):
    start(team, f"git init -q ../library; git -C ../library commit -q --allow-empty -m Start; {making}")
    by_hand("git switch -qc work; git remote set-url origin https://example.com/p", team.root / "lib")
    for command in REDIRECTIONS:
        assert "were refused" in await agent.shell(f"cd lib; {command}; true"), command
    assert by_hand("git remote get-url --push --all origin", team.root / "lib") == "https://example.com/p"
    own = "git clone -q --mirror . m.git && git clone -q . c && git -C c remote set-url origin ../m.git"
    assert await agent.shell(own) == "[exit code 0]"


async def test_no_symlink_leads_to_a_sandboxs_own_folders(team, agent):
    start(team)
    state = team.workspace.opened.home
    links = f"ln -s {state}/sandboxes a; ln -s {state.parent} b; ln -s b/{state.name}/ c; ln -s /tmp/x d"
    assert "were refused or switched off: a, c]" in await agent.shell(links)
    assert [path.name for path in sorted(team.root.iterdir()) if path.is_symlink()] == ["b", "d"]


async def test_a_damaged_repository_stops_no_other_work(team, agent):
    start(team, "rm .git/index .git/HEAD; mkfifo .git/index .git/HEAD")
    await agent.write("a", "a")
    assert await agent.shell("echo b > /tmp/b; mv /tmp/b .; cat b") == "b\n[exit code 0]"


async def test_file_tools_cannot_write_what_git_runs(team, agent):
    start(
        team, "git config core.hooksPath .husky/_; git config include.path ../team.ini; git init -q --bare b"
    )
    for path in (".git/config", "a/.GIT/config", "a/.git", ".husky/pre-commit", "team.ini", "b/hooks/update"):
        assert "git runs" in await agent.fails("write_file", path=path, content="x")
    for path in ("src/config", "src/objects/a", "src/refs/a", "src/hooks/use.js"):
        await agent.write(path, "x")
    assert "git runs" in await agent.fails("write_file", path="src/HEAD", content="ref: refs/heads/main")
    folder, bare = Folder(str(team.root), str(team.root)), ["x/HEAD", "x/objects/a", "x/refs/a", "x/config"]
    assert refused_among(folder, [*bare, "f"]) == bare


ORDINARY = """set -e
    git init -q lib; cd lib; echo 1 > a; git add a; git commit -qm Lib; cd ..
    git clone -q lib clone; git -C clone switch -qc t --track origin/HEAD; git clone -q --bare lib lib.git
    git -C clone commit -q --allow-empty -m More; git -C clone push -q ../lib.git t
    git clone -q --shared lib shared; git -C shared log -1 >/dev/null; cp -r clone backup; mv backup moved
    rm -rf clone shared moved; printf 'lib\\nlib.git\\nw\\n' > .gitignore; git add -A; git commit -qm Ignore
    git branch one; git branch -m one two; git switch -q two; echo 2 > g; git add g; git commit -qm Two
    git switch -q -; echo 3 > h; git add h; git stash -q; git stash pop -q; git commit -qm Three
    git rebase -q -x true two 2>/dev/null; git tag -am Tag v1; git revert --no-edit HEAD HEAD~ >/dev/null
    git worktree add -q w; git -C w commit -q --allow-empty -m W
    git worktree move w w2; git worktree remove w2
    git -c protocol.file.allow=always submodule add -q ./lib vendor; git commit -qm Vendor
    mkdir deep; git mv vendor deep/vendor
    git -C deep/vendor commit -q --allow-empty -m V; git commit -qam Move
    git remote add origin https://example.com/project; git config user.name Kept
    git bisect start HEAD HEAD~3 >/dev/null 2>&1; git bisect reset 2>/dev/null
    git gc -q; git fsck --no-dangling
    git branch -qD two; git status --short"""


async def test_ordinary_git_work_goes_on(team, agent):
    start(team, "git config core.pager 'less -S'")
    assert await agent.shell(ORDINARY) == "[exit code 0]"
    assert (
        by_hand("git config core.pager; git config user.name; git status --short", team.root)
        == "less -S\nKept"
    )


async def test_the_users_own_hooks_and_settings_are_left_alone(team, agent):
    start(team, "git init -q app; git -C app config core.pager mine; echo mine > app/.git/hooks/pre-push")
    waiting = (
        "git config user.name Kept; mv app service; touch moved; until test -e seen; do sleep 0.05; done"
    )
    running = asyncio.create_task(agent.shell(waiting))
    await team.until("moved")
    by_hand("git config alias.hi '!echo hi'; echo mine > .git/hooks/pre-push; touch seen", team.root)
    assert await running == "[exit code 0]"
    kept = "git hi; git -C service config core.pager; cat .git/hooks/pre-push service/.git/hooks/pre-push"
    assert by_hand(kept, team.root).split() == ["hi", "mine", "mine", "mine"]


async def test_a_history_outside_the_workspace_cannot_be_destroyed(team):
    start(team, "git worktree add -q ../side; git gc -q; git commit -q --allow-empty -m Loose")
    agent = Team(team.base, team.base / "side").agent()
    await agent.shell(
        f"cd {team.root}/.git; echo x | tee objects/*/* index HEAD; mv objects o; rm -rf objects"
    )
    assert (
        by_hand("git fsck --no-dangling; git status --short; git log --format=%s", team.root)
        == "Loose\nStart"
    )


@pytest.mark.parametrize("name", ["index", "HEAD", "config", "refs/heads/pipe"])
def test_a_named_pipe_in_a_repository_is_an_error_and_no_wait(team, name):
    start(team)
    (team.root / ".git" / name).unlink(missing_ok=True)
    os.mkfifo(team.root / ".git" / name)
    with pytest.raises(WorkspaceError, match=f"{name} is a named pipe"):
        plumbing.commit_of(Folder(str(team.root), str(team.root)), "pipe")


@seeded(60)
@given(
    st.binary(max_size=12).filter(lambda b: not set(b) & set(b"\0\n")),
    st.binary().filter(lambda b: 0 not in b),
)
def test_a_setting_that_is_written_is_read_back_by_git_as_that_one_setting(subsection, value):
    settings = [(b"remote.%s.url" % subsection, value)]
    listing = subprocess.check_output(["git", "config", "-f-", "-lz"], input=format_settings(settings))
    assert listing == b"%s\n%s\0" % settings[0]
