"""Copies and branches that release 0.1.0 left can still be merged."""

import shutil

from sessions_app.workspace.files.versions import version
from tests.copies.support import branches, decide, follow_up, merge, merged, patch_of, run


async def left_at_work(team):
    """Lay out a copy as 0.1.0 did: a plain folder, with its first state in the ledger."""
    folder = team.workspace.opened.home / "copies/c"
    shutil.copytree(team.root, folder, ignore=shutil.ignore_patterns(".env", "node_modules", ".git"))

    def record(store):
        for path in folder.rglob("*"):
            mode = path.stat().st_mode
            first = version(mode) if path.is_dir() else store.keep(mode, path.read_bytes())
            row = ["c/base", bytes(path.relative_to(folder)), first]
            store.sql("INSERT INTO files (copy, path, version) VALUES (?, ?, ?)", row)
        store.set_fact("copy c", team.git("rev-parse", "HEAD").strip())

    await team.workspace.opened.locked(record)
    return folder


async def test_a_copy_at_work_goes_on_and_merges(project, child):
    old = await left_at_work(project)
    for name, text in {"f": "one\n2\n3\n4\n", "new": "n\n", "run.log": "ignored\n"}.items():
        (old / name).write_text(text)
    (old / "gone").unlink()
    project.write({"f": "1\n2\n3\nfour\n", "later": "l\n"})
    assert await run(child, "cat new .env; test ! -e gone; echo more >> new") == "n\nKEY=1\n"
    assert "run.log" in await merged(project) and not old.exists()
    assert [project.read(name) for name in ("f", "new", "later")] == ["one\n2\n3\nfour\n", "n\nmore\n", "l\n"]
    assert {"gone", "run.log"}.isdisjoint(project.tree())


async def left_on_a_branch(team):
    team.commit()
    team.git("switch", "-qc", "retinue/c")
    team.write({"f": "one\n2\n3\n4\n", "new": "n\n"})
    team.commit()
    team.git("switch", "-q", "-")
    team.write({"f": "uno\n2\n3\n4\n"})
    await team.workspace.opened.locked(lambda store: store.set_fact("branch c", "retinue/c"))
    (team.workspace.opened.home / "copies").mkdir()


async def test_a_conflict_branch_can_be_downloaded_and_merged(project):
    await left_on_a_branch(project)
    assert b"-1\n+one\n" in await patch_of(project)
    assert (await decide(project, "merge"))["merge"]["conflicts"] == ["f"]
    project.write({"f": "1\n2\n3\nfour\n"})
    assert (await decide(project, "merge"))["merge"]["state"] == "MERGED"
    assert (project.read("f"), project.read("new"), branches(project)) == ("one\n2\n3\nfour\n", "n\n", [])


async def test_a_follow_up_goes_on_from_a_conflict_branch(project, child):
    await left_on_a_branch(project)
    assert "<<<<<<<" in await follow_up(project) and await child.read("new") == "n\n"
    assert (await merge(project))["merge"]["state"] == "CONFLICT"
