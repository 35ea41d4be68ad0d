"""Makes store-0.1.0.tar.gz. Run it from a checkout of release 0.1.0, with the archive's path."""

import asyncio
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.workspace.support import Team


async def record(base):
    team = Team(base)
    team.write(
        {"f": "1\n2\n3\n", ".gitignore": ".env\ncache/\n"}
        | dict.fromkeys(["gone", ".env", "cache/kept"], "x\n")
    )
    team.git("init", "-q", "--template=")
    team.commit()
    await team.agent("c", copy="c").shell("echo x > from-copy")
    await team.agent("b").shell("sed -i s/2/two/ f; rm gone")
    await team.agent("a").edit("f", "1", "one")
    await team.agent("a").write("d/new", "x\n")
    command = asyncio.create_task(team.agent("lost").shell("touch half; sleep 60", key="cut"))
    await team.until("half")
    command.cancel()
    await asyncio.wait([command])
    next(team.data.glob("state/*/process cut")).unlink()  # it names this machine


with tempfile.TemporaryDirectory() as folder, tarfile.open(sys.argv[1], "w:gz") as archive:
    asyncio.run(record(Path(folder)))
    for name in ("project", "data"):
        archive.add(Path(folder, name), name)
