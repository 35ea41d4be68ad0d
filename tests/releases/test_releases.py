"""Every release's data folder opens whole, and its work finishes, on SQLite and on PostgreSQL."""

import json
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from config.backends import SQLITE_FILE
from config.command_line.commands.backup import MANIFEST
from tests.releases.contents import CONTENTS, finish_all
from tests.support.product import Client, Server


def move_to_postgres(server, archive, variables):
    """Give the server the archive's rows in PostgreSQL, not yet migrated, in place of the restored ones."""
    database = server.home / SQLITE_FILE
    for restored in server.home.glob(f"{SQLITE_FILE}*"):
        restored.unlink()
    with tarfile.open(archive) as packed:
        old_home = json.load(packed.extractfile(MANIFEST))["home"]
        database.write_bytes(packed.extractfile(SQLITE_FILE).read())
    with closing(sqlite3.connect(database)) as rows, rows:
        moved = "UPDATE sessions_app_session SET workspace = replace(workspace, ?, ?)"
        rows.execute(moved, (old_home, str(server.home)))
    server.env |= variables
    env = server.env | {"DJANGO_SETTINGS_MODULE": "config.settings"}
    command = [sys.executable, "-m", "tests.releases.into_postgres", database]
    subprocess.run(command, env=env, cwd=Path(__file__).parents[2], check=True)
    database.unlink()


@pytest.mark.database
@pytest.mark.parametrize("release", CONTENTS)
async def test_a_releases_work_in_flight_finishes(model, tmp_path, release):
    server, archive = Server(tmp_path, model.url), Path(__file__).with_name(f"{release}.tar.gz")
    names = ("RETINUE_DATABASE_URL", "RETINUE_REDIS_URL")
    postgres = {name: server.env.pop(name) for name in names if name in server.env}
    restored = await server.command("restore", str(archive))
    assert restored.returncode == 0, restored.stderr
    if postgres:
        move_to_postgres(server, archive, postgres)
    api = Client(server, await server.token("owner"))
    async with api.http:
        await finish_all(release, model, api)
