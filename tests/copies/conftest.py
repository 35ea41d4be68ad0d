import pytest

from tests.workspace.support import Team


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path)


@pytest.fixture(params=["overlay", "filled", "no sandbox"])
def kind(request, monkeypatch):
    """The options of an agent whose copy is of each kind."""
    if request.param == "no sandbox":
        monkeypatch.setenv("RETINUE_SANDBOX", "off")
    return {} if request.param == "overlay" else {"access": "FULL"}


@pytest.fixture
def project(team):
    """A repository with uncommitted work, a secret and a dependency."""
    team.write({"f": "1\n2\n3\n", "gone": "x\n", "src/a.py": "a = 1\n" * 9, "src/deep/b.py": "b\n"})
    team.write({".gitignore": "*.log\n.env\nnode_modules/\nresults/\n"})
    team.commit()
    team.write({"f": "1\n2\n3\n4\n", "draft": "d\n", ".env": "KEY=1\n", "node_modules/pad/index.js": "pad\n"})
    return team


@pytest.fixture
def child(project):
    return project.agent("c", copy="c")
