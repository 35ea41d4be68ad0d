"""A call that changes very many files gives a row for each, and a bounded number of frames."""

from sessions_app.actions.file_changes import MOST_FRAMES
from tests.support.scenarios import ran
from tests.workspace_flows.support import changed, shell, undo


async def test_many_files_give_few_frames(api, model, workspace):
    session = await ran(api, model, shell(f"touch $(seq {MOST_FRAMES + 20}) temporary; rm temporary"))
    assert len(await changed(api, session)) == MOST_FRAMES + 20
    async with api.socket() as socket:
        await socket.subscribe(session)
    frames = socket.of("file_change")
    assert len(frames) == MOST_FRAMES and frames[-1]["more"] == 20
    assert len((await undo(api, session))[1]["undone"]) == MOST_FRAMES + 20
    assert await changed(api, session) == [] and len(list(workspace.iterdir())) == 1
