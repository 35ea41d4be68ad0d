"""`backup` and `restore`."""

import asyncio
import io
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.support.commands import refusal
from tests.support.product import Client, eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, lead, spawn, use

SET_UP = (
    "git init -q; echo one > a.txt; ln -s /etc/hostname link; chmod +x a.txt; git add .; git commit -qm One"
)


async def test_a_backup_made_while_serving_finishes_its_work_in_another_folder(fresh, model, tmp_path):
    gate = asyncio.Event()

    @model.role
    async def child(turn):
        if turn.step == 0:
            return use(call("shell", command="echo two >> a.txt"))
        await gate.wait()
        return (
            use(call("shell", command="git log --format=%s > log.txt"))
            if turn.step == 1
            else Reply("RESULT()")
        )

    lead(model, call("shell", command=SET_UP), spawn("child", isolation="worktree"))
    client = Client(fresh, await fresh.token("bo"))
    await fresh.start()
    session = await client.start("[[lead]]")
    await client.parked(session)
    await eventually(lambda: len(model.turns_of("child")) == 2)
    (fresh.home / "agents").mkdir()
    (fresh.home / "agents/poet.md").write_text("Answer in verse.")
    key, file = (fresh.home / "secret-key").read_text(), tmp_path / "backup.tar.gz"
    done = await fresh.command("backup", str(file))
    assert (done.returncode, file.stat().st_mode & 0o777) == (0, 0o600), done.stderr
    assert "exists already" in await refusal(fresh, "backup", str(file))
    assert "already serving" in await refusal(fresh, "restore", str(file))
    await fresh.crash()
    assert "holds data already" in await refusal(fresh, "restore", str(file))

    shutil.rmtree(fresh.home)
    home = tmp_path / "elsewhere"
    fresh.env["RETINUE_HOME"] = str(home)
    done = await fresh.command("restore", str(file))
    assert done.returncode == 0, done.stderr
    gate.set()
    await fresh.start()
    assert await client.answer(session) == "seen 1"
    folder = Path((await client.get(session))["workspace"])
    assert folder.is_relative_to(home)
    assert ((folder / "a.txt").read_text(), (folder / "log.txt").read_text()) == ("one\ntwo\n", "One\n")
    assert (os.access(folder / "a.txt", os.X_OK), os.readlink(folder / "link")) == (True, "/etc/hostname")
    assert (home / "secret-key").read_text() == key
    assert (home / "agents/poet.md").read_text() == "Answer in verse."
    await client.close()


def archive_of(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in [("retinue-backup.json", b'{"home": "/old", "workspaces": []}'), *entries]:
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


WHOLE = [("secret-key", b"k" * 50), ("retinue.sqlite3", b"")]
BAD_BACKUPS = {
    "no archive": b"Dear diary",
    "cut short": archive_of(*WHOLE)[:-6],
    "no database": archive_of(WHOLE[0]),
    "climbing out": archive_of(("workspaces/../../../escaped", b"x"), *WHOLE),
    "through a link": archive_of(("workspaces/out", "../../.."), ("workspaces/out/escaped", b"x"), *WHOLE),
}


@pytest.mark.parametrize("kind", BAD_BACKUPS)
async def test_a_bad_backup_is_refused_and_leaves_nothing(fresh, tmp_path, kind):
    (tmp_path / "bad").write_bytes(BAD_BACKUPS[kind])
    assert "is not a whole backup" in await refusal(fresh, "restore", str(tmp_path / "bad"))
    assert [path.name for path in fresh.home.iterdir()] == ["serve.lock"]
    assert not (tmp_path / "escaped").exists()


async def test_there_must_be_an_embedded_database_to_save(fresh, tmp_path):
    assert "There is no database" in await refusal(fresh, "backup", str(tmp_path / "file"))
    fresh.env["RETINUE_DATABASE_URL"] = "postgres:///retinue"
    assert "pg_dump" in await refusal(fresh, "backup", str(tmp_path / "file"))
