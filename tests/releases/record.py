"""`pytest tests/releases/record.py` packs a data folder of this version. Run it once for each release."""

import tempfile
from pathlib import Path

from sessions_app.common.release import VERSION
from tests.releases.scenario import PROMPT, play
from tests.support.product import Client, Server, eventually

STORED_MODEL = "ModelConfig(alias='kept', provider='openai', name='m', secret='a stored key').save()"


async def test_record(model):
    play(model)
    archive = Path(__file__).with_name(f"{VERSION}.tar.gz")
    assert not archive.exists(), "a release's data folder is never written again"
    with tempfile.TemporaryDirectory(prefix="retinue-") as folder:
        server = Server(Path(folder), model.url)
        client = Client(server, await server.token("owner"))
        try:
            await server.start()
            session = await client.start(PROMPT)
            await eventually(lambda: client.cards(session))
            await client.parked(session)
        finally:
            await client.http.close()
            await server.crash()
        for command in (("shell", "-c", STORED_MODEL), ("backup", str(archive))):
            done = await server.command(*command)
            assert done.returncode == 0, done.stderr
