"""Uploads and downloads through the real server."""

import asyncio
import io
import os
import random
import shutil
import tarfile
from pathlib import Path

import aiohttp
import pytest

from tests.support.commands import children
from tests.support.product import eventually
from tests.support.scripts import last, script
from tests.workspace_flows.support import changed, commit_all, contents, download, git, request, shell


async def upload(client, data, **fields):
    form = aiohttp.FormData(fields)
    form.add_field("archive", io.BytesIO(data), filename="upload")
    return await request(client, "POST", "/sessions/from-archive", data=form)


def packed(folder, kind):
    return Path(shutil.make_archive(str(folder), kind, folder.parent, folder.name)).read_bytes()


@pytest.mark.parametrize("kind", ["zip", "gztar"])
async def test_a_member_brings_a_repository_in_and_takes_it_out(member, model, workspace, tmp_path, kind):
    (workspace / "run me é.sh").write_text("#!/bin/sh\necho ran > out.txt\n")
    (workspace / "run me é.sh").chmod(0o755)
    commit_all(workspace)
    script(model, "solo", shell("git status --short; git log --format=%s; ./run*"))
    status, session = await upload(
        member, packed(workspace, kind), prompt="[[solo]]", token_budget="", title="é"
    )
    assert (status, session["title"], session["phase"]) == (201, "é", "RUNNING")
    await member.answer(session["id"])
    assert last(model, "solo").results("shell") == ["Start\n[exit code 0]"]
    assert await changed(member, session["id"]) == ["out.txt"]

    archive = await download(member, session["id"], "workspace")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(tmp_path, filter="tar")
    out = tmp_path / f"session-{session['id']}"
    assert contents(out) == contents(Path(session["workspace"]))
    assert git(out, "status", "--short") == "?? out.txt\n"

    _, again = await upload(member, archive)
    assert again["phase"] == "IDLE" and contents(Path(again["workspace"])) == contents(out)


async def test_a_refused_upload_leaves_nothing(member, server, workspace):
    def traces():
        return {*server.home.glob("workspaces/*"), *server.home.glob("uploads/*")}

    good = packed(workspace, "gztar")
    (workspace / "link").symlink_to("../elsewhere")
    before = traces(), await member.call("GET", "/sessions")
    for data, fields, expected, cause in [
        (packed(workspace, "gztar"), {}, 422, "link"),
        (b"plain text", {}, 422, "not a zip or tar"),
        (good, {"permission_level": "FULL"}, 403, "admin"),
        (good, {"execution_mode": "LOCAL"}, 422, "LOCAL"),
        (good, {"workspace": str(workspace)}, 422, "workspace"),
        (good, {"token_budget": "none"}, 422, "token_budget"),
        (good, {"prompt": " "}, 422, "empty"),
    ]:
        status, body = await upload(member, data, **fields)
        assert status == expected and cause in body["detail"], body
    assert (await request(member, "POST", "/sessions/from-archive", json={}))[0] == 422
    assert (traces(), await member.call("GET", "/sessions")) == before


async def test_a_download_has_nothing_from_outside_or_from_the_data_folder(api, server, workspace):
    folder = server.home.parent / "project"
    folder.mkdir()
    (folder / "out").symlink_to(workspace)
    os.mkfifo(folder / "pipe")
    session = await api.start(None, workspace=str(server.home.parent))
    with tarfile.open(fileobj=io.BytesIO(await download(api, session, "workspace"))) as tar:
        kinds = {member.name.partition("/")[2]: member.type for member in tar}
    folders = dict.fromkeys(["", "project"], tarfile.DIRTYPE)
    assert kinds == folders | {"project/out": tarfile.SYMTYPE, "server.log": tarfile.REGTYPE}


async def test_a_large_upload_fits_and_a_slow_download_is_not_buffered(member, server, workspace):
    noise = random.Random(0).randbytes(20 << 20)
    (workspace / "noise").write_bytes(noise)
    status, session = await upload(member, packed(workspace, "tar"))
    assert status == 201, session
    folder = Path(session["workspace"])
    assert (folder / "noise").read_bytes() == noise
    for number in range(20):
        (folder / f"noise{number}").write_bytes(noise[: 4 << 20])

    [web] = children(server, "web")
    before = web.memory_info().rss
    async with member.http.get(f"/api/v1/sessions/{session['id']}/workspace") as response:
        await asyncio.sleep(2)
        assert web.memory_info().rss - before < 15 << 20
        await response.content.readexactly(len(noise))
    await eventually(lambda: not any("noise" in file.path for file in web.open_files()))
    assert "Traceback" not in server.log.read_text()
