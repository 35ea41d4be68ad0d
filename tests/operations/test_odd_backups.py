"""No workspace, however odd, costs the others their backup, restore or prune."""

import fcntl
import os
import sqlite3
import stat
import subprocess
from pathlib import Path

import pytest

from config.backends import SQLITE_FILE
from config.command_line.commands import backup, restore
from sessions_app.archives import packing
from sessions_app.workspace.files.trees import walk
from tests.operations.support import ODD_TREES, as_ordinary_user, make_tree


@pytest.fixture
def folder(monkeypatch):
    """Holds a data folder, `old`, with an empty database."""
    for name in ("RETINUE_DATABASE_URL", "RETINUE_SECRET_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(restore, "_update_database", lambda move: None)  # this process has its own database
    with as_ordinary_user() as folder:
        (folder / "old/workspaces/odd").mkdir(parents=True)
        sqlite3.connect(folder / "old" / SQLITE_FILE).execute("CREATE TABLE rows (id)").connection.close()
        monkeypatch.setenv("RETINUE_HOME", str(folder / "old"))
        yield folder


def round_trip(folder: Path) -> Path:
    backup.backup(folder / "saved.tar.gz")
    os.environ["RETINUE_HOME"] = str(folder / "new")
    restore.restore(folder / "saved.tar.gz")
    return folder / "new/workspaces/odd"


def listing(top):
    entries = walk(top, stat.S_IRWXU)
    return [(e.path, e.status.st_mode, e.is_folder or (e.status.st_size, e.status.st_nlink)) for e in entries]


@pytest.mark.parametrize("kind", ODD_TREES)
def test_an_odd_tree_comes_back_as_it_was(folder, kind, capsys):
    make_tree(folder / "old/workspaces/odd", kind)
    before = listing(folder / "old/workspaces/odd")
    assert listing(round_trip(folder)) == before == listing(folder / "old/workspaces/odd")
    assert capsys.readouterr().err == ""


def test_holes_and_hard_links_take_no_room_in_a_backup(folder):
    odd, name = folder / "old/workspaces/odd", os.fsdecode(b"\xff" + b"n" * 200)
    with open(odd / name, "wb") as file:
        file.seek(1 << 39)
        file.write(b"middle")
        file.truncate(1 << 40)
    (odd / "noise").write_bytes(os.urandom(1 << 20))
    for number in range(50):
        os.link(odd / "noise", odd / f"link{number}")
    restored = round_trip(folder)
    assert (folder / "saved.tar.gz").stat().st_size < 2 << 20
    assert listing(restored) == listing(odd)

    subprocess.run(["tar", "-xzf", "saved.tar.gz"], cwd=folder, check=True)
    for copy in (restored, folder / "workspaces/odd"):
        assert (copy / "link7").read_bytes() == (odd / "noise").read_bytes()
        with open(copy / name, "rb") as file:
            assert os.pread(file.fileno(), 8, (1 << 39) - 1) == b"\0middle\0"


def test_an_overlays_layer_keeps_its_marks_and_exact_times(folder):
    odd = folder / "old/workspaces/odd"
    (odd / "replaced").mkdir()
    os.setxattr(odd / "replaced", packing.OPAQUE_ATTRIBUTE, b"y")
    os.mknod(odd / "deleted", stat.S_IFCHR, 0)
    (odd / "file").touch()
    restored = round_trip(folder)
    assert os.getxattr(restored / "replaced", packing.OPAQUE_ATTRIBUTE) == b"y"
    assert (restored / "deleted").is_char_device()
    assert (restored / "file").stat().st_mtime_ns == (odd / "file").stat().st_mtime_ns


def test_what_is_left_out_is_named(folder, monkeypatch, capsys):
    monkeypatch.setattr(packing, "LONGEST_PATH_BYTES", 1000)
    make_tree(folder / "old/workspaces/odd", "long path")
    (folder / "old/workspaces/odd/kept").write_text("kept")
    assert (round_trip(folder) / "kept").read_text() == "kept"
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("Left out 'workspaces/odd/ddd") and line.endswith("File name too long.")


def test_a_workspace_that_stays_locked_is_saved_regardless(folder, monkeypatch, capsys):
    monkeypatch.setattr(backup, "LOCK_WAIT_SECONDS", 0.1)
    (folder / "old/workspaces/odd/kept").write_text("kept")
    state = folder / "old/tracking" / backup.tracking_name(folder / "old/workspaces/odd")
    state.mkdir(parents=True)
    with (state / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert (round_trip(folder) / "kept").read_text() == "kept"
    assert "stayed locked" in capsys.readouterr().err
