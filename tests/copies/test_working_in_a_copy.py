"""A private copy behaves like the user's checkout, and nothing done in it reaches theirs."""

import asyncio
import json
import os
import subprocess
import sys
import threading

import pytest

from sessions_app.workspace.copies import start_layers
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import UNKNOWN_CALLER
from tests.copies.support import branches, copies, follow_up, merge, merged, run
from tests.workspace.support import Team


async def test_work_is_private_until_it_is_merged_once_and_can_then_be_undone(project, kind):
    child, index = project.agent("c", copy="c", **kind), (project.root / ".git/index").read_bytes()
    assert await run(child, "git status -s; git log -1 --name-only --format=") == "draft\nf\n"
    await child.edit(str(project.root / "f"), "1", "one")
    await run(child, "rm gone draft; mkdir d empty; echo n > d/new; chmod +x src/a.py; ln -s f link")
    assert (await child.does("grep", pattern="one")).startswith("f:1:one")
    assert project.read("gone") == "x\n" and await project.patch("c") == b""

    project.write({"f": "1\n2\n3\nfour\n"})
    before = project.tree()
    report = await merge(project, key="m")
    assert {change["path"] for change in report["changes"]} == {
        "f",
        "gone",
        "draft",
        "d/new",
        "src/a.py",
        "link",
    }
    assert (project.read("link"), project.read("d/new")) == ("one\n2\n3\nfour\n", "n\n")
    assert os.access(project.root / "src/a.py", os.X_OK) and (project.root / "empty").is_dir()
    await project.workspace.undo(authors=["c"])
    assert (await merge(project, key="m"))["merge"]["state"] == "MERGED"
    assert project.tree() == before and (project.root / ".git/index").read_bytes() == index
    assert (branches(project), copies(project)) == ([], [])


async def test_it_has_the_dependencies_and_secrets_and_its_writes_to_them_stay_its_own(project, kind):
    project.write({f"node_modules/many/{n}.js": "" for n in range(start_layers.LARGE_FOLDER_FILES)})
    child, sibling = (project.agent(name, copy=name, **kind) for name in "cd")
    before = project.tree()
    assert await child.read("node_modules/pad/index.js") == "pad\n"
    await child.edit("node_modules/pad/index.js", "pad", "edited")
    await run(child, "echo more >> node_modules/pad/index.js; echo KEY=2 >> .env; rm -r node_modules/many")
    assert (
        await run(child, "cat .env node_modules/pad/*; ls node_modules")
        == "KEY=1\nKEY=2\nedited\nmore\npad\n"
    )
    assert await run(sibling, "cat .env node_modules/pad/*") == "KEY=1\npad\n"
    report = await merge(project)
    assert report["merge"]["state"] == "UNCHANGED" and project.tree() == before
    assert "node_modules" in report["notes"][0] and ".env" in report["notes"][1]


async def test_later_changes_to_the_workspace_reach_only_later_copies(project, child):
    await child.read("f")
    (project.root / "f").write_text("in place\n")
    subprocess.run(
        "rm -r src/deep gone; mkdir gone; echo g > gone/g", shell=True, cwd=project.root, check=True
    )
    project.write({"new": "n\n", ".env": "KEY=3\n", "node_modules/left/index.js": ""})
    look = "cat f .env; find . -type f -not -path './.git/*' | sort | xargs; git status -s"
    assert await run(child, look) == (
        "1\n2\n3\n4\nKEY=1\n./.env ./.gitignore ./draft ./f ./gone ./node_modules/pad/index.js "
        "./src/a.py ./src/deep/b.py\n"
    )
    assert await run(project.agent("d", copy="d"), look) == (
        "in place\nKEY=3\n./.env ./.gitignore ./draft ./f ./gone/g ./new ./node_modules/left/index.js "
        "./node_modules/pad/index.js ./src/a.py\n"
    )


async def test_a_folder_can_be_renamed(project, kind):
    await run(project.agent("c", copy="c", **kind), "git mv src lib && test -f lib/deep/b.py -a ! -e src")
    project.write({"src/a.py": "a = 1\n" * 9 + "mine\n"})
    await merged(project)
    assert project.read("lib/a.py").endswith("mine\n") and not (project.root / "src").exists()


async def test_file_tools_see_what_commands_did_and_the_other_way_round(child):
    await run(child, "rm -r src gone; mkdir src; echo fresh > src/c.py; ln -s src/c.py link; ln -s /etc out")
    assert "a.py" not in await child.read("src") and await child.read("link") == "fresh\n"
    await child.fails("read_file", path="src/a.py")
    assert "outside" in await child.fails("read_file", path="out/passwd")
    await child.write("gone/inner", "back\n")
    assert await run(child, "cat gone/inner; ls src") == "back\nc.py\n"


async def test_a_command_with_no_limits_finds_the_copy_at_the_workspaces_path(project):
    await run(
        project.agent("c", copy="c", access="FULL"), f"cd {project.root}; git log >/dev/null; touch new"
    )
    assert not (project.root / "new").exists()
    await merged(project)
    assert (project.root / "new").exists()


async def test_an_editable_install_imports_the_copys_code(project, kind):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    [packages] = project.root.glob(".venv/lib/*/site-packages")
    (packages / "project.pth").write_text(f"{project.root}/src\n")
    project.write(
        {
            ".venv/.gitignore": "*",
            ".venv/bin/show": f"#!{project.root}/.venv/bin/python\nimport a; print(a.a)",
        }
    )
    (project.root / ".venv/bin/show").chmod(0o755)
    assert await run(project.agent("c", copy="c", **kind), "echo a = 2 > src/a.py; .venv/bin/show") == "2\n"
    assert await merged(project) == ""


async def test_a_background_process_sees_later_edits(child):
    watch = "until grep -q edited f; do sleep 0.02; done; echo saw it"
    process = json.loads(await child.shell(watch, background=True))
    await child.edit("f", "1", "edited")
    assert "saw it" in await child.does("process_output", wait_seconds=30, **process)


async def test_a_further_copy_takes_little_disk(team):
    team.write({f"p{n // 3}/f{n}": f"{n}\n" * 3000 for n in range(600)})
    team.commit()

    def used(folder):
        return int(subprocess.check_output(["du", "-sk", "--exclude=*.sqlite3*", folder]).split()[0])

    await run(team.agent("c", copy="c"), "git status")
    one = used(team.data)
    for name in "def":
        await run(team.agent(name, copy=name), "git status; echo more >> p0/f0")
    assert (used(team.data) - one) / 3 < 0.1 * (used(team.root) - used(team.root / ".git"))


async def test_the_parents_write_does_not_wait_for_a_copy_being_made(project, monkeypatch):
    copying, go_on = threading.Event(), threading.Event()
    copy_entry = start_layers.copy_entry
    monkeypatch.setattr(
        start_layers, "copy_entry", lambda *a: (copying.set(), go_on.wait(30), copy_entry(*a))
    )
    making = asyncio.gather(*(project.workspace.isolate(copy=f"c{n}") for n in range(20)))
    try:
        assert await asyncio.to_thread(copying.wait, 30)
        await asyncio.wait_for(project.agent("parent").write("mine", "m\n"), 20)
    finally:
        go_on.set()
        await making
    assert len([path for path in project.data.glob("state/*/starts/*") if not path.is_symlink()]) <= 2


async def test_an_ignored_folder_that_is_too_large_is_named(project, monkeypatch):
    monkeypatch.setattr("sessions_app.workspace.copies.listings.MOST_IN_IGNORED_FOLDER", 2)
    assert "lacks these ignored folders, which are too large: node_modules" in await follow_up(project)


@pytest.mark.parametrize("sandbox", ["on", "off"])
@pytest.mark.parametrize(
    "layout", ["no commit", "linked worktree", "submodule", "shallow", "sha256", "sparse", "data inside"]
)
async def test_other_kinds_of_repository(team, layout, sandbox, monkeypatch):
    monkeypatch.setenv("RETINUE_SANDBOX", sandbox)
    if layout == "data inside":
        team = Team(team.base, team.base)
        team.write({".gitignore": "/data/\n"})
    team.write({"f": "x\n", "far/away": "y\n"})
    team.git("init", "-q", f"--object-format={'sha256' if layout == 'sha256' else 'sha1'}")
    if layout != "no commit":
        team.commit()
        team.commit()
    if layout == "linked worktree":
        team.git("worktree", "add", "-q", "../other")
    if layout == "submodule":
        team.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(team.root), "inner")
        team = Team(team.base, team.root / "inner")
    if layout == "shallow":
        team.git("clone", "-q", "--depth=1", f"file://{team.root}", "../other")
    if layout == "sparse":
        team.git("sparse-checkout", "set", "near")
    if (team.base / "other").exists():
        team = Team(team.base, team.base / "other")
    child = team.agent("c", copy="c", unsandboxed=True)
    assert await run(child, "git status -s && git log --all >/dev/null") == ""
    await child.edit("f", "x", "y")
    branch = (await team.workspace.shelve(author="c", copy="c"))["merge"]["branch"]
    assert team.git("show", f"{branch}:f") == "y\n"
    assert team.git("diff", "--name-only", f"{branch}^", branch) == "f\n"


async def test_a_plain_folder_is_refused_even_if_a_repository_above_ignores_it(team):
    with pytest.raises(WorkspaceError, match="not in one"):
        await team.workspace.isolate(copy="c")
    team.write({".gitignore": "sub/"})
    team.commit()
    with pytest.raises(WorkspaceError, match="not in one"):
        await Team(team.base, team.root / "sub").workspace.isolate(copy="c")


@pytest.mark.parametrize("sandbox", ["on", "off"])
async def test_a_subfolder_of_a_repository(team, sandbox, monkeypatch):
    monkeypatch.setenv("RETINUE_SANDBOX", sandbox)
    team.write({"apps/web/f": "1\n", "apps/web/kept.log": "", "beside": "x"})
    team.commit()
    team.write({".gitignore": "*.log\n/apps/*/out/\n"})
    web = Team(team.base, team.root / "apps/web")
    for name in "cd":
        agent = web.agent(name, copy=name, unsandboxed=True, caller=UNKNOWN_CALLER | {"is_operator": True})
        await run(agent, f"echo {name} | tee f kept.log; mkdir out; touch out/x new.log")
        assert await run(agent, "git status -s") == " M f\n M kept.log\n"
    await merged(web)
    assert {name: web.read(name) for name in web.tree()} == {"f": "c\n", "kept.log": "c\n"}
    merge_ = (await merge(web, "d"))["merge"]
    assert merge_["conflicts"] == ["f", "kept.log"]
    assert team.git("diff", "--name-only", "HEAD", merge_["branch"]) == "apps/web/f\napps/web/kept.log\n"


async def test_a_copy_knows_the_branches_and_tags_and_cannot_move_them(project, child):
    project.git("tag", "-am", "First", "v1")
    project.git("branch", "retinue")
    said = await run(
        child, "git describe --abbrev=0 && git diff --name-only retinue && git tag -d v1 >/dev/null"
    )
    assert said == "v1\ndraft\nf\n" and project.git("tag") == "v1\n"
    await child.write("new", "work")
    branch = (await project.workspace.shelve(author="c", copy="c"))["merge"]["branch"]
    assert project.git("show", f"{branch}:new") == "work"


async def test_it_has_the_repositorys_settings_and_hooks_but_no_login(project, child):
    project.git("config", "alias.hello", "!echo hello")
    project.git("remote", "add", "origin", "https://me:token@example.com/r.git")
    project.write({".git/hooks/pre-commit": "#!/bin/sh\necho checked\n"})
    (project.root / ".git/hooks/pre-commit").chmod(0o755)
    said = await run(child, "git hello; git remote get-url origin; git commit -q --allow-empty -m x")
    assert said == "hello\nhttps://example.com/r.git\nchecked\n"


@pytest.mark.parametrize("plant", ["echo 'gitdir: {}' > .git", "ln -s {} .git"])
async def test_a_pointer_to_another_repository_is_not_followed(team, plant):
    other = Team(team.base, team.base / "other")
    other.commit()
    subprocess.run(plant.format(other.root / ".git"), shell=True, cwd=team.root, check=True)
    with pytest.raises(WorkspaceError):
        await team.workspace.isolate(copy="c")


async def test_with_no_sandbox_retinues_git_runs_nothing_that_the_repository_names(
    project, child, monkeypatch
):
    monkeypatch.setenv("RETINUE_SANDBOX", "off")
    mark, script = project.base / "ran", project.base / "script"
    script.write_text(f"#!/bin/sh\ntouch {mark}\n")
    script.chmod(0o755)
    for name in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.x.textconv", "merge.x.driver"):
        project.git("config", name, str(script))
    for hook in ("reference-transaction", "post-index-change", "post-checkout", "pre-commit"):
        os.symlink(script, project.root / ".git/hooks" / hook)
    project.write({".gitattributes": "f filter=x diff=x merge=x\n"})
    await child.edit("f", "1", "secret")
    project.write({"f": "1\n2\n3\nfour\n"})
    report = await merge(project)
    assert report["merge"]["conflicts"] == ["f"] and not mark.exists()
    assert "not on the branch: f" in report["notes"][0]
    assert "secret" not in project.git("cat-file", "-p", "retinue/c:f")


async def test_forgetting_a_session_leaves_none_of_the_users_files(project, child):
    await run(child, "mkdir results; touch results/r new")
    await merge(project, hold=True)
    await project.workspace.forget(authors=["c"])
    left = {path.name for path in project.data.rglob("*") if path.is_file()}
    assert left.isdisjoint({".env", "f", "r", "new", "index.js", "c.json"}) and branches(project) == [
        "retinue/c"
    ]
