"""Git in the sandbox is the user's git, on the server and through a runner."""

import os

import pytest

from sessions_app.workspace.sandbox.programs import find_program
from tests.support import either_side
from tests.support.product import Server
from tests.support.scenarios import by_hand, commit_all, live_in, outputs, put, shell
from tests.support.scripts import call

SETTINGS = """\
[user]
name = Una User
email = una@home.example
[core]
excludesFile = ~/.git-ignore
[include]
path = ~/.git-more
[includeIf "gitdir:**/office/"]
path = ~/.git-office
[filter "lfs"]
clean = git-lfs clean -- %f
smudge = git-lfs smudge -- %f
process = git-lfs filter-process
required = true
[filter "absent"]
clean = ~/private/scrub
[credential]
helper = "!echo password=hunter2 #"
[http]
extraHeader = Authorization: Bearer hunter2
[url "https://hunter2@example.com/"]
insteadOf = https://example.com/
"""
HOOKS = "- id: tidy\n  name: tidy\n  entry: tidy.sh\n  language: script\n  types: [text]\n"
api, runner = either_side.api, either_side.runner


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The home folder of someone with an ordinary set-up at work."""
    folder = tmp_path_factory.mktemp("user")
    files = {
        ".gitconfig": SETTINGS,
        ".git-more": "[core]\nautocrlf = input\n",
        ".git-office": "[user]\nemail = una@office.example\n[commit]\ngpgSign = true\n",
        ".git-ignore": ".envrc\n",
        ".config/git/attributes": "*.weights filter=lfs -text\n",
        "private/scrub": "#!/bin/sh\necho scrubbed\n",
        "checks/.pre-commit-hooks.yaml": HOOKS,
        "checks/tidy.sh": '#!/bin/sh\n! grep -l FIXME "$@"\n',
    }
    put(folder, files)
    by_hand("chmod +x tidy.sh", folder / "checks")
    commit_all(folder / "checks")
    (folder / "bin").mkdir()
    (folder / "bin/git-lfs").symlink_to(find_program("git-lfs", package="git-lfs"))
    return folder


@pytest.fixture(scope="module")
async def server(model_server, tmp_path_factory, home):
    server = Server(tmp_path_factory.mktemp("server"), model_server.url)
    programs = os.path.expanduser(os.environ.get("XDG_CACHE_HOME", "~/.cache"))
    live_in(server, home)
    (home / ".cache").mkdir()
    (home / ".cache/retinue").symlink_to(f"{programs}/retinue")  # or they would all be fetched again
    try:
        await server.start()
        yield server
    finally:
        await server.crash()


async def test_a_commit_has_the_users_name_ignores_line_ends_and_large_files(api, model, workspace):
    put(workspace, {".gitattributes": "*.bin filter=lfs -text\n"})
    commit_all(workspace)
    put(workspace, {".envrc": "export MODE=private\n"})
    work = r"printf 'a\r\n' > dos.txt; echo 1 | tee model.bin x.weights; git add -A; git commit -qm Work"
    result, settings = await outputs(
        api, model, shell(work), shell("git config -l; env; cat /etc/git* ~/.git*")
    )
    assert by_hand("git log -1 --format='%an %ae' --name-only", workspace).split() == [
        *("Una", "User", "una@home.example", "dos.txt", "model.bin", "x.weights")
    ], result
    assert by_hand("git cat-file -s HEAD:dos.txt", workspace) == "2"
    for name in ("model.bin", "x.weights"):
        assert by_hand(f"git cat-file -p HEAD:{name}", workspace).startswith("version https://git-lfs")
    assert by_hand("cat .git/lfs/objects/*/*/*", workspace) == "1"
    assert "hunter2" not in settings


async def test_the_agent_is_told_where_a_commit_would_differ(api, model, workspace):
    office = workspace / "office/project"
    put(office, {".gitattributes": "*.ipynb filter=absent\n"})
    commit_all(office)
    calls = shell("git commit -q --allow-empty -m Work"), shell("echo raw > a.ipynb; git add a.ipynb")
    committed, added = await outputs(api, model, *calls, workspace=str(office))
    assert by_hand("git log -1 --format=%ae", office) == "una@office.example" and "not signed" in committed
    assert "absent" in added and "not signed" not in added and by_hand("git ls-files '*.ipynb'", office) == ""


async def test_pre_commit_runs_the_checks_that_the_user_installed(api, model, workspace, home):
    revision = by_hand("git rev-parse HEAD", home / "checks")
    config = f"repos:\n- repo: {home}/checks\n  rev: {revision}\n  hooks: [{{id: tidy}}]\n"
    put(workspace, {".pre-commit-config.yaml": config})
    commit_all(workspace)
    program = find_program("pre-commit", package="pre-commit")
    by_hand(f"PRE_COMMIT_HOME={home}/.cache/pre-commit {program} install --install-hooks", workspace)
    cache = by_hand("find . -type f | sort | xargs cat | cksum", home / ".cache/pre-commit")
    commit = "echo {0} > new.txt; git add new.txt; echo unstaged >> note.txt; git commit -m {0}"
    refused, passed = await outputs(api, model, shell(commit.format("FIXME")), shell(commit.format("Work")))
    assert "Failed" in refused and "Passed" in passed, (refused, passed)
    assert by_hand("git log --format=%s", workspace).split() == ["Work", "Start"]
    assert by_hand("find . -type f | sort | xargs cat | cksum", home / ".cache/pre-commit") == cache


async def test_a_command_can_commit_in_a_linked_worktree(api, model, workspace):
    commit_all(workspace)
    by_hand("git worktree add -q ../side -b side", workspace)
    by_hand("git remote add origin https://una:hunter2@example.com/project", workspace)
    side = workspace.parent / "side"
    work = f"echo more >> note.txt; git commit -qam Work; git remote -v; cat {workspace}/.git/config"
    [result] = await outputs(api, model, shell(work), workspace=str(side))
    assert by_hand("git log -1 --format=%s", side) == "Work", result
    assert "https://example.com/project" in result and "hunter2" not in result
    assert by_hand("git status --short", workspace) == by_hand("git status --short", side) == ""


async def test_a_subfolder_commits_its_own_files_and_sees_none_beside_it(api, model, workspace):
    put(workspace, {"web/page.txt": "page\n", "web/old.txt": "", ".gitignore": "*.log\n", "api/a.txt": "a\n"})
    commit_all(workspace)
    put(workspace, {"api/.env": "hunter2\n", "note.txt": "the user's draft\n"})
    status, *results = await outputs(
        api,
        model,
        shell(
            "echo more >> page.txt; touch x.log; rm old.txt; git status --short; cat ../api/.env 2>/dev/null"
        ),
        shell("git switch -qc topic; git add -A"),
        shell("git commit -qam Work; git status --short"),
        workspace=str(workspace / "web"),
    )
    assert status.splitlines()[:-1] == [" D old.txt", " M page.txt"]
    assert results == ["[exit code 0]"] * 2
    assert by_hand("git log -1 --format=%D --name-only", workspace).split()[2:] == [
        *("topic", "web/old.txt", "web/page.txt")
    ]
    assert by_hand("git status --short", workspace).splitlines() == ["M note.txt", "?? api/.env"]
    assert by_hand("git ls-files -t | cut -c1 | sort -u", workspace) == "H"


async def test_a_commit_hook_finds_the_checks_that_were_installed_for_it(api, model, workspace, home):
    commit_all(workspace)
    (home / ".cache/pre-commit").mkdir(exist_ok=True)
    (home / ".cache/pre-commit/db.db").open("a").close()
    hook = 'test -f "${PRE_COMMIT_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/pre-commit}/db.db"'
    put(workspace, {".git/hooks/pre-commit": f"#!/bin/sh\n{hook} || {{ echo must download; exit 1; }}\n"})
    (workspace / ".git/hooks/pre-commit").chmod(0o755)
    [result] = await outputs(api, model, shell("git commit -q --allow-empty -m Work"))
    assert by_hand("git log -1 --format=%s", workspace) == "Work", result


@pytest.mark.parametrize("route", ["a file tool", "a path that only git resolves", "an ignored repository"])
async def test_an_agent_cannot_make_the_users_git_run_a_program(api, model, workspace, tmp_path, route):
    put(workspace, {".gitignore": "build\n"})
    commit_all(workspace)
    settings = f'[core]\nrepositoryformatversion = 0\nfsmonitor = "touch {tmp_path}/ran; false"\n'
    common = "mkdir .cache; ln -s ../.git/objects ../.git/refs .cache/"
    nested = "git init -q build; cd build; git commit -q --allow-empty -m Start"
    routes = {
        "a file tool": [
            shell(f"{common}; echo ../.cache > .git/commondir"),
            call("write_file", path=".cache/config", content=settings),
        ],
        "a path that only git resolves": [
            shell(f"{common}; echo /proc/self/cwd/.cache > .git/commondir"),
            shell(f"echo '{settings}' > .cache/config"),
        ],
        "an ignored repository": [
            shell(f"{nested}; echo '{settings}' >> .git/config"),
            shell("git add -f build"),
        ],
    }
    await outputs(api, model, *routes[route])
    by_hand("git status", workspace, check=False)
    assert not (tmp_path / "ran").exists()


async def test_a_member_commits_under_their_own_name(member, model):
    work = (
        "git init -q; touch .envrc; git add -A; git commit -qm Work; git log --format='%an %cn' --name-only"
    )
    [result] = await outputs(member, model, shell(f"{work}; git config -l"))
    assert result.startswith("bo bo\n\n.envrc\n") and "una" not in result.lower()
