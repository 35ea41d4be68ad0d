"""`pytest tests/releases/record.py` packs a data folder of this version, as a crash leaves it.

Run it for each release, on the code that is released. It replaces no archive: delete this version's first.
"""

import tempfile
from pathlib import Path

from sessions_app.common.release import VERSION
from tests.releases.contents import leave_in_flight
from tests.support.product import Client, Server


async def record(release, model):
    archive = Path(__file__).with_name(f"{release}.tar.gz")
    assert not archive.exists(), "a release's data folder is never written again"
    with tempfile.TemporaryDirectory(prefix="retinue-", dir="/tmp") as folder:
        server = Server(Path(folder), model.url)
        api = Client(server, await server.token("owner"))
        async with api.http:
            await leave_in_flight(release, model, api)
        done = await server.command("backup", str(archive))
        assert done.returncode == 0, done.stderr


async def test_record(model):
    await record(VERSION, model)
