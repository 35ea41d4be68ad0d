"""A merge brings in no symlink to a sandbox's own folders, where an agent may write any hook."""

from tests.copies.support import merge, run


async def test_a_symlink_to_a_sandboxs_folders_is_not_merged(project, child):
    await run(child, f"ln -s {project.workspace.opened.home}/sandboxes out")
    report = await merge(project)
    assert report["merge"]["state"] != "MERGED" and not (project.root / "out").is_symlink()
