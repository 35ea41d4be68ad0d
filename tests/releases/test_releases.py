"""Every release's data folder opens whole, and its work finishes."""

from pathlib import Path

import pytest

from tests.releases.scenario import PROMPT, play
from tests.support.product import Client, Server
from tests.support.scripts import last


@pytest.mark.parametrize("release", ["0.1.0"])
async def test_a_parked_parent_from_a_release_finishes(model, tmp_path, release):
    play(model)["b"].set()
    server = Server(tmp_path, model.url)
    for name in ("RETINUE_DATABASE_URL", "RETINUE_REDIS_URL"):
        server.env.pop(name, None)
    restored = await server.command("restore", str(Path(__file__).with_name(f"{release}.tar.gz")))
    assert restored.returncode == 0, restored.stderr
    assert (
        "a stored key"
        in (await server.command("shell", "-c", "print(ModelConfig.objects.get().secret)")).stdout
    )

    client = Client(server, await server.token("owner"))
    try:
        await server.start()
        assert await client.answer(1) == "seen 2"
        assert PROMPT in last(model, "lead").text and not model.turns_of("writer")
        assert await client.outcomes(1) == [("COMPLETED", "DELIVERED")] * 2
        assert len(await client.cards(1)) == 2
        async with client.socket() as socket:
            await socket.subscribe(1)
        assert socket.stored(1)[0]["data"]["content"] == PROMPT and socket.phases(1)[-1] == "COMPLETED"

        folder = Path((await client.get(1))["workspace"])
        assert (folder / "made.txt").read_text() == "made\n"
        assert await client.post("/sessions/1/undo") == {"undone": ["made.txt", "plan.md"], "kept": []}
        assert list(folder.iterdir()) == []
    finally:
        await client.http.close()
        await server.crash()
