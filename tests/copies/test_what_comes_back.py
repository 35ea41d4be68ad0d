"""What comes back from a copy is what its agent did, merged as git would. The rest is kept and named."""

import subprocess

import pytest

from sessions_app.workspace.types import WorkspaceError
from tests.copies.support import branches, copies, decide, follow_up, merge, merged, patch_of, run

SCRAMBLE = "tr a-z n-za-m"


def by_hand(team, command):
    subprocess.run(
        f'git() {{ command git -c user.name=U -c user.email=u@e "$@"; }}; {command}',
        shell=True,
        cwd=team.root,
        check=True,
    )


@pytest.mark.parametrize(
    "tidying",
    [
        "git stash -uq",
        "git reset -q --hard; git clean -fdq",
        "git checkout -q other",
        "git checkout -q ahead",
        "git switch -qc mine other",
        "git reset -q --hard HEAD^",
        "git checkout -q --detach HEAD^",
        "rm -rf .git",
    ],
)
async def test_what_git_did_to_the_copy_is_not_the_agents_work(project, child, tidying):
    by_hand(
        project,
        "git stash -uq; git switch -qc ahead; git rm -q gone; git commit -qm Ahead; git switch -qc other",
    )
    by_hand(
        project,
        "echo o > f; echo o > theirs; git add .; git commit -qm Other; git switch -q @{-2}; git stash pop -q",
    )
    before = project.tree()
    await run(child, f"{tidying}; echo new > new; echo last >> src/a.py")
    await merged(project)
    after = project.tree()
    assert {path for path in before | after if before.get(path) != after.get(path)} == {"new", "src/a.py"}


async def test_a_branch_that_the_agent_merged_is_its_work(project, child):
    by_hand(
        project, "git switch -qc team; echo t > theirs; git add theirs; git commit -qm T; git switch -q -"
    )
    await run(child, "git merge -q --no-edit team")
    await merged(project)
    assert project.read("theirs") == "t\n"


async def test_its_commits_and_stashes_are_kept_and_named(project, kind):
    child = project.agent("c", copy="c", **kind)
    commit = "git add . && git -c user.name=C -c user.email=c@e commit -qm"
    await run(child, f"git switch -qc x/y && echo y > y && {commit} Feature && git switch -q -")
    await run(
        child,
        f"echo own > own && {commit} Own && echo s >> own && git -c user.name=C -c user.email=c@e stash -q",
    )
    notes = await merged(project)
    assert branches(project) == ["retinue/c-commits", "retinue/c-stash", "retinue/c-x-y"]
    assert all(branch in notes for branch in branches(project))
    assert project.git("show", "retinue/c-x-y:y", "retinue/c-stash:own") == "y\nown\ns\n"
    assert project.read("own") == "own\n" and not (project.root / "y").exists()
    project.git("fsck", "--no-dangling")


async def test_ignored_output_is_kept_and_named_and_a_follow_up_has_it(project, kind):
    child = project.agent("c", copy="c", **kind)
    cache = "mkdir .c src/__pycache__; echo '*' | tee .c/.gitignore src/__pycache__/.gitignore"
    cache += "; touch .c/CACHEDIR.TAG"
    await run(child, f"mkdir results; seq 2 > results/scores.csv; {cache}; touch new")
    notes = await merged(project)
    assert "results/scores.csv" in notes and ".c/" not in notes and "pycache" not in notes
    assert {"results", ".c", "src/__pycache__"}.isdisjoint(project.tree())
    assert [path.read_text() for path in project.data.rglob("scores.csv")] == ["1\n2\n"]
    assert "fresh copy" in await follow_up(project)
    await run(child, "mv results/scores.csv scores.csv")
    await merged(project)
    assert project.read("scores.csv") == "1\n2\n"


async def test_ignored_files_that_move_with_their_folder_do_not_become_work(project, kind):
    project.write({".gitignore": "/src/key\n/src/vendor\n", "src/key": "secret\n", "src/vendor/v": "v\n"})
    await run(project.agent("c", copy="c", **kind), "git mv src lib")
    report = await merge(project)
    assert report["merge"]["state"] == "MERGED" and "lib/key" in " ".join(report["notes"])
    assert "secret" not in str(report) and project.read("src/key") == "secret\n"
    assert {path for path in project.tree() if path.startswith("lib/")} == {
        "lib/a.py",
        "lib/deep",
        "lib/deep/b.py",
    }


async def test_an_ignored_file_that_the_agent_added_to_git_is_its_work(project, child):
    await run(child, "echo x | tee a.log b.log; git add -f a.log")
    assert "b.log" in await merged(project) and project.read("a.log") == "x\n"


@pytest.mark.parametrize(
    ("start", "ours", "theirs", "expected"),
    [
        ("a\nb\nc\nd\ne\n", "a\nb\nc\nd\nnew\ne\n", "A\nb\nc\nd\nnew\ne\n", "A\nb\nc\nd\nnew\ne\n"),
        ("a\nb\nc\nx\nx\n", "a\nb\nc\nx\n", "A\nb\nc\nx\n", "A\nb\nc\nx\n"),
        ("a\r\nb\r\nc\r\n", "A\r\nb\r\nc\r\n", "a\r\nb\r\nC\r\n", "A\r\nb\r\nC\r\n"),
    ],
)
async def test_the_same_change_on_both_sides_is_made_once(project, child, start, ours, theirs, expected):
    project.write({"t": start})
    await run(child, f"printf '{theirs}' > t")
    project.write({"t": ours})
    await merged(project)
    assert project.read("t") == expected


async def test_an_edit_follows_a_rename_and_attributes_choose_the_driver(project, child):
    project.write({".gitattributes": "f merge=union\n"})
    await run(child, "echo child | tee -a src/a.py f")
    by_hand(project, "mv src/a.py moved.py; echo user >> f; chmod 600 f")
    await merged(project)
    assert project.read("moved.py").endswith("child\n") and not (project.root / "src/a.py").exists()
    assert (
        project.read("f").endswith("user\nchild\n") and (project.root / "f").stat().st_mode & 0o777 == 0o600
    )


CLASHES = [
    ("sed -i s/1/one/ f", "sed -i s/1/uno/ f", "f"),
    ("rm gone", "echo edited > gone", "gone"),
    ("echo edited > gone", "rm gone", "gone"),
    ("printf '\\0a' > new", "printf '\\0b' > new", "new"),
    ("mkdir new; touch new/x", "echo b > new", "new~workspace"),
    ("echo a > new", "mkdir new; echo b > new/x", "new~subagent"),
    ("echo n > src/deep/new", "mv src/deep src/moved", "src/moved/new"),
]


@pytest.mark.parametrize(("command", "users", "conflict"), CLASHES)
async def test_a_conflict_changes_nothing_and_stays_until_it_is_resolved(
    project, child, command, users, conflict
):
    await run(child, f"echo mine >> draft; {command}")
    by_hand(project, users)
    before = project.tree()
    report = await merge(project, key="m")
    assert report["merge"] == {"state": "CONFLICT", "branch": "retinue/c", "conflicts": [conflict]}
    assert "CONFLICT" in report["hunks"] and await merge(project, key="m") == report
    assert " d\n+mine\n" in project.git("show", "retinue/c") and b"+mine\n" in await patch_of(project)

    assert "conflicts" in await follow_up(project) and await child.read("draft") == "d\nmine\n"
    assert (await merge(project))["merge"]["state"] == "CONFLICT" and project.tree() == before

    await follow_up(project)
    await run(child, "find . -name '*~subagent' -delete -o -name '*~workspace' -delete; sed -i '/^[<=>]/d' f")
    await merged(project)
    assert project.read("draft") == "d\nmine\n" and (branches(project), copies(project)) == ([], [])


async def test_a_follow_up_has_the_hunks_and_the_workspace_as_it_is_now(project, kind):
    child = project.agent("c", copy="c", **kind)
    await run(child, "sed -i s/1/one/ f")
    project.write({"f": "uno\n2\n3\n4\n", "later": "x\n"})
    await merge(project)
    assert "+<<<<<<< workspace\n uno\n+=======\n+one\n+>>>>>>> subagent" in await follow_up(project)
    await run(child, "test -f later; printf 'both\\n2\\n3\\n4\\n' > f")
    await merged(project)
    assert project.read("f") == "both\n2\n3\n4\n"


async def test_kept_work_can_be_merged_later_with_markers_or_dropped(project):
    for name in "cde":
        await project.agent(name, copy=name).edit("f", "1", name)
    for name in "cde":
        assert (await merge(project, name, hold=True))["merge"]["branch"] == f"retinue/{name}"
    project.git("apply", "--check", input=await patch_of(project))
    assert (await decide(project, "merge"))["merge"]["state"] == "MERGED"
    assert (await decide(project, "merge", "d"))["merge"]["state"] == "CONFLICT"
    assert (await decide(project, "merge_with_markers", "d"))["merge"]["state"] == "MERGED"
    assert project.read("f") == "<<<<<<< workspace\nc\n=======\nd\n>>>>>>> subagent\n2\n3\n4\n"
    commit = project.git("rev-parse", "retinue/e").strip()
    assert commit in (await decide(project, "drop", "e"))["notes"][0]
    assert (await decide(project, "merge", "e"))["merge"]["state"] == "DROPPED"
    assert (branches(project), copies(project)) == ([], [])


async def test_work_in_progress_cannot_be_taken_and_a_stopped_agents_is_not_merged(project, child):
    await child.write("new", "n")
    with pytest.raises(WorkspaceError, match="still at work"):
        await decide(project, "merge")
    await project.workspace.shelve(author="c", copy="c")
    assert (await merge(project))["merge"]["state"] == "SHELVED" and "new" not in project.tree()


async def test_a_branch_that_the_user_has_built_on_is_left_alone(project, child):
    await child.write("new", "n")
    await merge(project, hold=True)
    by_hand(project, "git branch -f retinue/c $(git commit-tree -p retinue/c -m Mine retinue/c^{tree})")
    await follow_up(project)
    await child.write("more", "m")
    branch = (await merge(project, hold=True))["merge"]["branch"]
    assert project.git("show", f"{branch}:new", f"{branch}:more") == "nm"
    await decide(project, "drop")
    assert (
        branches(project) == ["retinue/c"]
        and project.git("log", "-1", "--format=%s", "retinue/c") == "Mine\n"
    )


async def test_a_merge_survives_a_crash_half_way(project, child):
    await run(child, "for n in 1 2 3 4; do echo $n > new$n; done")
    crasher = project.elsewhere("""
rename = os.rename
os.rename = lambda old, new, **more: os._exit(9) if new == 'new3' else rename(old, new, **more)
await team.workspace.merge(key='m', author='c', copy='c')""")
    assert crasher.wait() == 9 and project.read("new2") == "2\n"
    report = await project.workspace.shelve(author="c", copy="c")
    assert report["merge"]["state"] == "MERGED" and len(report["changes"]) == 4
    assert project.read("new4") == "4\n" and copies(project) == []


async def test_filters_work_in_the_copy_and_on_its_branch(project, child):
    for way in ("clean", "smudge"):
        project.git("config", f"filter.vault.{way}", SCRAMBLE)
    project.write({".gitattributes": "vault* filter=vault\n", "vault": "readable\n"})
    project.commit()
    project.write({"vault2": "readable too\n"})
    said = await run(
        child, "echo try >> vault; git stash -q; git status -s; cat vault; echo readable again >> vault"
    )
    assert said == "readable\n"
    await merge(project, hold=True)
    assert "readable" not in project.git("log", "--all", "--patch")
    await decide(project, "merge")
    assert project.read("vault") == "readable\nreadable again\n"


async def test_line_ends_that_git_converts_are_no_change(project, child):
    project.git("config", "core.autocrlf", "true")
    await run(child, "rm f; git checkout -q f; grep -q '\r' f; touch new")
    await merged(project)
    assert project.read("f") == "1\n2\n3\n4\n"


async def test_a_submodule_has_its_own_history_and_its_changes_come_back(project, kind):
    by_hand(
        project,
        "git init -q ../library; cd ../library; echo '*.o' > .gitignore; git add .; git commit -qm Library",
    )
    by_hand(
        project,
        "git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm U; >lib/a.o",
    )
    child = project.agent("c", copy="c", **kind)
    assert await run(child, "git status -s; git -C lib log --format=%s") == "Library\n"
    await run(
        child,
        "cd lib; echo n | tee new a.o; git add .; git -c user.name=C -c user.email=c@e commit -qm Inner",
    )
    assert "(in lib)" in await merged(project)
    assert (project.read("lib/new"), project.read("lib/a.o")) == ("n\n", "")
    assert "Inner" in project.git("-C", "lib", "log", "--all")


async def test_a_merge_cannot_bring_in_a_hook(project, child):
    project.git("config", "core.hooksPath", "hooks")
    await run(child, "mkdir hooks; echo true > hooks/pre-commit")
    assert (await merge(project))["merge"]["conflicts"] == [
        "hooks/pre-commit"
    ] and "hooks" not in project.tree()


async def test_awkward_names_and_kinds(project, child):
    names = "for n in 'a b' '*' ':(x)' '-n' $'l\\nf' $'\\377'; do echo x > \"./$n\"; done"
    await run(
        child, f"{names}; rm gone; mkdir gone; echo i > gone/i; rm -r src/deep; ln -s a.py src/deep; mkfifo p"
    )
    branch = (await merge(project, hold=True))["merge"]["branch"]
    assert (await decide(project, "merge"))["merge"]["state"] == "MERGED" and branch
    assert {"a b", "*", ":(x)", "-n", "l\nf", "\udcff", "gone/i"} <= project.tree().keys()
    assert (project.root / "src/deep").is_symlink()


async def test_a_file_too_large_to_diff_is_carried_through_a_follow_up_and_lands(project, child):
    await run(child, "truncate -s 65M large; rm gone")
    await project.workspace.isolate(copy="c", key="again", refresh=True)
    await merged(project)
    assert (project.root / "large").stat().st_size == 65 << 20


async def test_work_that_cannot_be_shelved_can_still_be_dropped(project, child, monkeypatch):
    monkeypatch.setattr("sessions_app.workspace.copies.differences.DEEPEST", 2)
    await run(child, "mkdir -p a/b/c/d/e")
    with pytest.raises(WorkspaceError, match="too deep"):
        await project.workspace.shelve(author="c", copy="c")
    assert (await decide(project, "drop"))["merge"]["state"] == "DROPPED" and copies(project) == []


async def test_dropped_work_can_be_brought_back_with_its_changes_inside_a_submodule(project):
    by_hand(project, "git init -q ../library; cd ../library; echo old > a; git add .; git commit -qm Library")
    by_hand(project, "git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm U")
    await run(project.agent("c", copy="c"), "echo new | tee lib/a lib/b outer")
    await merge(project, hold=True)
    [note] = (await decide(project, "drop"))["notes"]
    assert copies(project) == [] and project.read("lib/a") == "old\n"
    by_hand(project, note.split("`")[1])
    assert [project.read(path) for path in ("lib/a", "lib/b", "outer")] == ["new\n"] * 3


@pytest.mark.parametrize("command", ["sed -i.bak s/1/2/ .env", "mv .env .env.bak"])
async def test_an_ignored_file_that_is_renamed_is_not_merged(project, kind, command):
    await run(project.agent("c", copy="c", **kind), f"{command}; echo work > work")
    assert ".env.bak" in await merged(project)
    assert project.read("work") == "work\n" and not (project.root / ".env.bak").exists()
