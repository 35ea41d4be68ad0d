"""A remote can fill neither the server's disk nor its memory."""

import asyncio
import os

import pytest
from aiohttp import web

from sessions_app.common.errors import TooLarge
from sessions_app.forges.remotes import parse_remote
from sessions_app.forges.transfers import Push, clone
from tests.support.scenarios import commit_all


def repository(folder, files):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    commit_all(folder)
    return parse_remote(str(folder), is_admin=True)


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.mark.parametrize("kind", ["one large file", "many empty files"])
def test_a_clone_must_fit_in_the_room_that_is_left(tmp_path, scratch, kind):
    files = {"big": os.urandom(2 << 20)} if kind == "one large file" else {str(n): b"" for n in range(400)}
    remote = repository(tmp_path / "project", files)
    with pytest.raises(TooLarge, match="disk quota"):
        clone(remote, None, scratch, 1 << 20)
    (scratch / "again").mkdir()
    assert set(os.listdir(clone(remote, None, scratch / "again", 8 << 20))) == {".git", *files}


async def test_a_remote_that_talks_without_end_is_cut_off(scratch):
    def packet(data):
        return b"%04x%s" % (len(data) + 4, data)

    async def forge(request):
        kind = "advertisement" if request.method == "GET" else "result"
        response = web.StreamResponse(headers={"Content-Type": f"application/x-git-upload-pack-{kind}"})
        await response.prepare(request)
        if request.method == "GET":
            branch = packet(b"1" * 40 + b" refs/heads/main\0side-band-64k\n")
            await response.write(packet(b"# service=git-upload-pack\n") + b"0000" + branch + b"0000")
        else:
            await response.write(packet(b"NAK\n"))
            for _ in range(400):
                await response.write(packet(b"\2" + b"x" * 60_000 + b"\n"))
        return response

    site = web.ServerRunner(web.Server(forge))
    await site.setup()
    try:
        await web.TCPSite(site, "127.0.0.1", 0).start()
        remote = parse_remote(f"http://127.0.0.1:{site.addresses[0][1]}/p", is_admin=True)
        with pytest.raises(TooLarge, match="MiB of text"):
            await asyncio.to_thread(lambda: Push(remote, scratch, 1 << 40, "sha1").fetch())
    finally:
        await site.cleanup()
