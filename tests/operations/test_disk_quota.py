"""A user's workspaces are held to a quota, and nobody else's are."""

import os

import pytest

from tests.support.scenarios import outputs, shell
from tests.support.scripts import call, is_error
from tests.support.serving import run_in, serving
from tests.workspace_flows.test_archives import packed, upload


@pytest.fixture(scope="module")
async def server(model_server, tmp_path_factory):
    async with serving(tmp_path_factory.mktemp("quota"), model_server, RETINUE_DISK_QUOTA_GIB=0.05) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


WRITE = call("write_file", path="note.txt", content="text\n")


async def test_a_user_over_quota_is_refused_until_they_make_room(member, api, model, server, workspace):
    fill = shell("echo '*' > .gitignore; head -c 100000000 /dev/urandom > big")
    _, write, command, read = await outputs(
        member, model, fill, WRITE, shell("touch more"), call("read_file", path=".gitignore")
    )
    assert is_error(write) and is_error(command) and not is_error(read)
    assert "disk quota is 0.05 GiB" in write and "delete sessions" in write
    full = member.sessions[-1]
    assert sorted(os.listdir((await member.get(full))["workspace"])) == [".gitignore", "big"]
    assert is_error(*await outputs(member, model, WRITE))
    status, body = await upload(member, packed(workspace, "tar"))
    assert status == 413 and "disk quota" in body["detail"]
    assert not is_error(*await outputs(api, model, WRITE, workspace=None))

    own_quota = "from sessions_app.models.disk import DiskQuota\nbo = User.objects.get(username='bo')\n"
    await run_in(server, f"{own_quota}DiskQuota.objects.create(user=bo, gibibytes=1)")
    assert not is_error(*await outputs(member, model, WRITE))
    await run_in(server, f"{own_quota}DiskQuota.objects.all().delete()")
    await member.status("DELETE", f"/sessions/{full}")
    assert (await upload(member, packed(workspace, "tar")))[0] == 201
    assert not is_error(*await outputs(member, model, WRITE))
