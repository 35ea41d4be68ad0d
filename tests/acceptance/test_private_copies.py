"""Work in a private copy lands, or is kept and named, and nothing else changes."""

import re

from tests.support.either_side import api, runner
from tests.support.product import eventually
from tests.support.scenarios import by_hand, commit_all, edit, files, isolated, put, ran, shell, told
from tests.support.scripted_model import Reply
from tests.support.scripts import call, last, lead, results, script, spawn, use

__all__ = ["api", "runner"]
SCRAMBLE = "tr a-z n-za-m"  # stands in for git-lfs and git-crypt: what is stored is not what is worked on


async def side_by_side(api, model, *work):
    """Isolated children make one list of calls each, and none ends until all have."""
    done = set()

    @model.role
    async def child(turn):
        calls = work[int(turn.arg)]
        if turn.step < len(calls):
            return use(calls[turn.step])
        done.add(turn.arg)
        await eventually(lambda: len(done) == len(work))
        return Reply("RESULT()")

    lead(model, *(spawn(f"child:{n}", isolation="worktree") for n in range(len(work))))
    await api.ask("[[lead]]")


async def in_conflict(api, model, workspace, change):
    """Have a child make `change`, and clash with the user in another file. Returns the new branches."""

    @model.role
    async def child(turn):
        if turn.step == 0:
            return use(change, edit("alpha", "child"))
        (workspace / "note.txt").write_text("user\nbeta\ngamma\n")
        return Reply("RESULT()")

    branches = "git branch --format='%(refname:short)'"
    before = by_hand(branches, workspace).split()
    lead(model, spawn("child", isolation="worktree"))
    assert await api.ask("[[lead]]") == "seen 1"
    return [name for name in by_hand(branches, workspace).split() if name not in before]


def with_a_vault(workspace):
    put(workspace, {".gitattributes": "vault.txt filter=vault\n", "vault.txt": "readable\n"})
    by_hand("git init -q", workspace)
    for way in ("clean", "smudge"):
        by_hand(f"git config filter.vault.{way} '{SCRAMBLE}'", workspace)
    commit_all(workspace)


def with_a_submodule(workspace):
    put(workspace.parent, {"library/code.txt": "old\n"})
    by_hand("git init -q && git add . && git commit -qm 'Library start'", workspace.parent / "library")
    commit_all(workspace)
    by_hand(
        "git -c protocol.file.allow=always submodule add -q ../library lib && git commit -qm Use", workspace
    )


async def test_the_same_insertion_by_two_children_is_made_once(api, model, workspace):
    start, helper = "A = 1\n\n\ndef f():\n    pass\n\n\ndef g():\n    pass\n", "def helper():\n    pass\n\n\n"
    put(workspace, {"code.py": start})
    commit_all(workspace)
    insert = edit("def g():", helper + "def g():", "code.py")
    await side_by_side(api, model, [insert], [insert, edit("A = 1", "A = 2", "code.py")])
    assert files(workspace)["code.py"] == start.replace("def g():", helper + "def g():").replace(
        "A = 1", "A = 2"
    )


async def test_a_cache_that_ignores_itself_does_not_stop_a_merge(api, model, workspace):
    like_pytest = "[ -d .cache ] || { mkdir .cache; echo '*' > .cache/.gitignore; }; ls > .cache/last-run\n"
    put(workspace, {"check.sh": like_pytest})
    commit_all(workspace)
    script(model, "child", shell("echo pass > test_new.py; sh check.sh"))
    await ran(api, model, shell("sh check.sh"), spawn("child", isolation="worktree"))
    assert by_hand("git status --short", workspace) == "?? test_new.py"


async def follow_up_a_conflict(api, model, workspace):
    """A child writes extra.txt and clashes with the user in note.txt. Its follow-up only reads extra.txt."""
    commit_all(workspace)

    @model.role
    async def child(turn):
        if turn.step == 0:
            return use(
                call("write_file", path="extra.txt", content="the child's work\n"), edit("alpha", "child")
            )
        if len(model.turns_of("child")) == 2:
            put(workspace, {"note.txt": "user\nbeta\ngamma\n"})
        if "Look again." in turn.text and not turn.results("read_file"):
            return use(call("read_file", path="extra.txt"))
        return Reply("RESULT()")

    @model.role
    async def parent(turn):
        if turn.step == 0:
            return use(spawn("child", isolation="worktree"), call("wait_subagents"))
        if turn.step == 1:
            child = results(turn, "spawn_subagent")[0]["child_session_id"]
            return use(call("delegate_followup", child_session_id=child, task="Look again."))
        return Reply("Done.")

    session = await api.start("[[parent]]")
    await api.answer(session)
    assert "user\n" in files(workspace)["note.txt"]
    return session


async def test_a_child_still_has_its_work_in_a_follow_up_to_a_conflict(api, model, workspace):
    await follow_up_a_conflict(api, model, workspace)
    assert "the child's work" in last(model, "child").results("read_file")[0]


async def test_a_parent_is_not_told_of_a_merge_that_did_not_happen(api, model, workspace):
    session = await follow_up_a_conflict(api, model, workspace)
    [report] = last(model, "parent").results("delegate_followup")
    merge = (await api.items(session, "subagents"))[-1].get("merge") or {}
    claimed = "Its changes were merged" in report or '"MERGED"' in report or merge.get("state") == "MERGED"
    assert (workspace / "extra.txt").exists() or not claimed, report


async def test_a_childs_commits_on_another_branch_can_be_found(api, model, workspace):
    commit_all(workspace)
    commit = "echo the feature > feature.txt && git add . && git commit -qm 'Add a feature'"
    await isolated(api, model, shell(f"git switch -qc feature && {commit} && git switch -q -"))
    history = by_hand("git log --all --patch", workspace)
    assert "Add a feature" in history and "+the feature" in history


async def test_a_stash_in_a_copy_leaves_the_users_uncommitted_work(api, model, workspace):
    commit_all(workspace)
    mine = {"note.txt": "alpha\nbeta\ngamma\nmy own line\n", "ideas.md": "an hour's work\n"}
    put(workspace, mine)
    await isolated(api, model, shell("git stash -uq; echo new > new.txt"))
    assert {name: files(workspace).get(name) for name in mine} == mine


async def test_a_child_that_tidies_its_copy_does_not_spoil_filtered_files(api, model, workspace):
    with_a_vault(workspace)
    await isolated(api, model, shell("echo try >> note.txt; git stash -q"), edit("beta", "B"))
    assert (workspace / "vault.txt").read_text() == "readable\n"


async def test_unmerged_work_puts_no_encrypted_file_in_the_history_as_plain_text(api, model, workspace):
    with_a_vault(workspace)
    for branch in await in_conflict(api, model, workspace, edit("readable", "readable again", "vault.txt")):
        assert "readable" not in by_hand(f"git cat-file -p {branch}:vault.txt", workspace, check=False)


async def test_what_a_child_makes_in_an_ignored_folder_is_kept_or_named(api, model, workspace):
    put(workspace, {".gitignore": "results/\n"})
    commit_all(workspace)
    await isolated(api, model, shell("mkdir results; seq 5 > results/scores.csv"))
    named = re.search(r"results/|scores\.csv", await told(api, model, "lead"))
    assert (workspace / "results/scores.csv").exists() or named


async def test_a_child_has_the_installed_dependencies_or_is_told_that_it_lacks_them(api, model, workspace):
    put(workspace, {".gitignore": "node_modules/\n", "node_modules/pad/index.js": "the package\n"})
    commit_all(workspace)
    [result] = await isolated(api, model, shell("cat node_modules/pad/index.js"))
    briefing = model.turns_of("child")[0].text.replace(str(workspace), "")
    assert "the package" in result or re.search("ignored|node_modules|dependenc", briefing, re.I)


async def test_a_child_with_no_sandbox_is_not_pointed_at_the_original(api, model, workspace):
    commit_all(workspace)
    seen = []

    @model.role
    async def child(turn):
        if turn.step == 0:  # it goes where it is told that it works
            folder = re.search(r"Folder: (/\S+)", turn.text)
            return use(shell(f"cd {folder[1] if folder else '.'} && echo draft > draft.txt"))
        seen.append((workspace / "draft.txt").exists())
        return Reply("RESULT()")

    lead(model, spawn("child", isolation="worktree"))
    await api.ask("[[lead]]", permission_level="FULL")
    assert seen == [False]


async def test_a_submodule_in_a_copy_does_not_pass_for_its_parent(api, model, workspace):
    with_a_submodule(workspace)
    [log] = await isolated(api, model, shell("git -C lib log --format=%s"))
    assert "Use" not in log
