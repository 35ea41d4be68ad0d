import shutil

import pytest

from sessions_app.workspace.sandbox import programs
from sessions_app.workspace.sandbox.programs import MissingProgram, find_program


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("RETINUE_FETCH_PROGRAMS", raising=False)


def test_path_comes_first():
    assert find_program("no-such-program", "sh", package="unused") == shutil.which("sh")


def test_fetching_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("RETINUE_FETCH_PROGRAMS", "0")
    with pytest.raises(MissingProgram, match="install some-package"):
        find_program("no-such-program", package="some-package")


def test_a_half_finished_fetch_is_begun_again_and_a_finished_one_is_not(monkeypatch, capsys):
    attempts = []

    async def install(package, prefix):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin/some-tool").touch(0o755)
        attempts.append(package)
        if len(attempts) == 1:
            raise OSError("the line dropped")

    monkeypatch.setattr(programs, "_install", install)
    with pytest.raises(MissingProgram, match="the line dropped"):
        find_program("some-tool", package="kit")
    assert find_program("some-tool", package="kit") == find_program("some-tool", package="kit")
    assert attempts == ["kit", "kit"] and "Fetching kit" in capsys.readouterr().err
