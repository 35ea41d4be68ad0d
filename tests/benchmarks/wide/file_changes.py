"""What is done with a session's changes to a repository, through every interface that has it."""

import asyncio
import subprocess

import aiohttp

from tests.support.scripts import call, script

from .stopwatch import stopwatch

COMMIT = "git init -q && git add . && git -c user.name=Bench -c user.email=b@example.com commit -qm Start"


async def make_repository(workspace, files):
    for n in range(files):
        path = workspace / f"package{n // 100}" / f"module{n}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"def function_{n}_{line}(): return {line}\n" for line in range(40)))
    await asyncio.to_thread(subprocess.run, COMMIT, shell=True, cwd=workspace, check=True)
    await asyncio.sleep(3)  # files that have only just been written are read again by every scan


async def changes(system, model, scale):
    """A command changes 100 of a repository's 1,000 files, and then one file is edited 10 times."""
    client, remote = system.client, system.client.workspace.with_name("remote.git")
    await make_repository(client.workspace, 1000 * scale)
    subprocess.run(["git", "clone", "-q", "--bare", client.workspace, remote], check=True)
    command = call("shell", command="sed -i 's/return 7$/return 77/' package*/*0.py")
    edits = [call("write_file", path="log.txt", content=f"Line {n}\n" * 50) for n in range(10 * scale)]
    script(model, "editor", command, *edits)
    async with stopwatch(client) as watch:
        with watch.timing("change"):
            await client.answer(session := await client.start("[[editor]]"), 600)
        own, rest = f"/sessions/{session}", f"/api/v1/sessions/{session}"
        assert len(await client.items(session, "file-changes")) == 100 * scale + 1
        await watch.get(
            rest_changes=f"{rest}/file-changes?limit=1000",
            rest_patch=f"{rest}/patch",
            rest_paths=f"{rest}/paths?q=module99",
            rest_download=f"{rest}/workspace",
            rest_publish_preview=f"{rest}/publish",
            page_session=f"{own}/",
            page_changes=f"{own}/changes/",
            page_diff=f"{own}/diffs/?path=log.txt",
            page_undo_preview=f"{own}/undo-preview/",
            page_publish=f"{own}/publish/",
        )
        await watch.post("rest_publish", f"{own}/publish", branch="bench", repository=str(remote))
        await watch.post("rest_undo_one", f"{own}/undo", path="package0/module0.py")
        await watch.post("rest_redo_one", f"{own}/redo")
        await watch.post("rest_undo", f"{own}/undo")
        await watch.post("rest_redo", f"{own}/redo")
        first = (await client.items(session, "messages"))[0]["id"]
        await watch.post("rest_rewind", f"{own}/rewind", message_id=first)
        await client.post(f"{own}/redo")
        await watch.chat(session, chat_diff="/diff", chat_undo="/undo", chat_redo="/redo")
        await watch.post("rest_clone", "/sessions", repository=str(remote))
        async with client.http.get(f"{rest}/workspace") as download:
            (form := aiohttp.FormData()).add_field("archive", await download.read(), filename="work.tar.gz")
        with watch.timing("rest_upload"):
            await client.http.post("/api/v1/sessions/from-archive", data=form, raise_for_status=True)
    return watch.figures
