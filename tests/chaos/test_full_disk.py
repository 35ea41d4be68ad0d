"""The embedded default, with its data folder on a small file system that fills up."""

import asyncio
import contextlib
import errno
import itertools
import shutil
from pathlib import Path

import psutil
import pytest

from config.processes import stalls
from tests.support import product
from tests.support.commands import use_embedded
from tests.support.product import Client, Server, alive, eventually
from tests.support.scripts import call, held, last, script, spawn

ON_A_SMALL_DISK = """
    mount -t tmpfs -o size=16m,nr_inodes=300,mode=700 disk "$RETINUE_HOME" &&
    $RETINUE token ada --admin > "$RETINUE_HOME/../token" && exec $RETINUE "$@"
"""


class Disk:
    """Only the server sees it mounted, so it is reached through that process."""

    def __init__(self, server):
        self.home = Path(f"/proc/{server.serve.pid}/root{server.home}")

    def fill(self):
        (self.home / "filler").mkdir()
        with _until_full(), (self.home / "filler" / "blocks").open("wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        with _until_full():  # on tmpfs, unlike on most disks, a new folder needs only an inode
            for number in itertools.count():
                (self.home / "filler" / str(number)).touch()

    def make_room(self):
        shutil.rmtree(self.home / "filler")


@contextlib.contextmanager
def _until_full():
    with pytest.raises(OSError) as raised:
        yield
    assert raised.value.errno == errno.ENOSPC


@pytest.fixture
async def client(model, tmp_path, workspace, monkeypatch):
    server = Server(tmp_path, model.url)
    use_embedded(server)
    server.home.mkdir()
    server.env["RETINUE"] = " ".join(product.COMMAND)
    unshared = ["unshare", "--map-root-user", "--mount", "sh", "-c", ON_A_SMALL_DISK, "sh"]
    monkeypatch.setattr(product, "COMMAND", unshared)
    try:
        await server.start("--workers", "2")
        client = Client(server, (tmp_path / "token").read_text().split()[-1], workspace)
        async with client.http:
            yield client
    finally:
        await server.crash()


async def refusal(client, path, **body):
    async with client.http.post(f"/api/v1{path}", json=body) as response:
        return not response.ok and (response.status, (await response.json())["detail"])


async def test_a_full_disk_is_named_and_work_goes_on_once_there_is_room(client, model, workspace):
    gates, disk = held(model), Disk(client.server)
    command = "touch begun; until [ -e go ]; do sleep 0.05; done; echo ran >> log.txt; echo built"
    script(model, "builder", call("shell", command=command))
    script(model, "lead", [spawn("held:a"), spawn("builder:b")])
    session, idle = await client.start("[[lead]]"), await client.start(None)
    await client.parked(session)
    await eventually(lambda: (workspace / "begun").exists() and model.turns_of("held"))
    processes = psutil.Process(client.server.serve.pid).children()

    disk.fill()
    full = (503, "The server's disk is full, so nothing was saved. Try again once there is room.")
    assert await refusal(client, f"/sessions/{idle}/messages", content="x" * 3_000_000) == full
    # The write-ahead log may have room left from before.
    assert await eventually(lambda: refusal(client, "/sessions", workspace=str(workspace))) == full
    assert await refusal(client, "/sessions") == full
    gates["a"].set()
    (workspace / "go").touch()
    await asyncio.sleep(stalls.LOOK_SECONDS * (stalls.MOST_MISSES + 2))  # a worker must not give up
    assert (await client.get(session))["phase"] == "RUNNING"
    assert "disk is full" in client.server.log.read_text()

    disk.make_room()
    await client.answer(session)
    assert all(map(alive, processes))
    assert [last(model, "lead").text.count(f"RESULT({name})") for name in "ab"] == [1, 1]
    assert len(model.turns_of("held")) == 1
    assert "built" in last(model, "builder").results("shell")[0]
    assert (workspace / "log.txt").read_text() == "ran\n"
    assert await client.items(idle, "messages") == []
    changed = {change["path"] for change in await client.items(session, "file-changes")}
    assert {"begun", "log.txt"} <= changed
    assert "Traceback" not in client.server.log.read_text()
