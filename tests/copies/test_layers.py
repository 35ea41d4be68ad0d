"""A copy's layers read the same to file tools and to the kernel, and its work is what was done to it."""

import random
import subprocess

import pytest

from sessions_app.workspace.copies import making
from sessions_app.workspace.copies.file_versions import version_at
from sessions_app.workspace.files.folder import Folder
from tests.copies.support import merge, run

PATHS = ["a", "a/b", "a/b/c", "a/d", "e", "e/f", "g"]
LISTING = "find . -path ./.git -prune -o -type f -print | sort | xargs -r grep -H ''"
STEPS = ["rm -rf {0}", "mkdir -p {0}", "echo {2} > {0}", 'python3 -c \'import os; os.rename("{0}", "{1}")\'']


def files_in(folder, path=""):
    for name in folder.names(path):
        if version := version_at(folder, inner := f"{path}/{name}".lstrip("/")):
            yield f"./{inner}:{version.content.decode()}"
        elif name != ".git":
            yield from files_in(folder, inner)


@pytest.mark.parametrize("seed", range(4))
async def test_random_changes_match_those_in_a_plain_folder(team, seed):
    chance, plain = random.Random(seed), team.base / "plain"
    team.write({"a/b/c": "c\n", "a/d": "d\n", "e/f": "f\n", "g": "g\n", "../source": "written\n"})
    team.commit()
    subprocess.run(["cp", "-r", team.root, plain], check=True)
    child, source = team.agent("c", copy="c"), version_at(Folder(str(team.base), ""), "source")
    for number in range(4):
        steps = (chance.choice(STEPS).format(*chance.sample(PATHS, 2), number) for _ in range(3))
        script = f"{{ {'; '.join(steps)}; }} 2>/dev/null; {LISTING}"
        expected = subprocess.run(script, shell=True, cwd=plain, capture_output=True, text=True).stdout
        assert await run(child, script) == expected, script
        folder = team.workspace.opened.folder_of("c")
        assert sorted(files_in(folder)) == sorted(expected.splitlines(keepends=True))
        path, version = chance.choice(PATHS), chance.choice([source, None])
        for place in (folder, Folder(str(plain), "")):
            if version or version_at(place, path):
                making.put(place, path, version)
    await merge(team)
    assert sorted(files_in(Folder(str(team.root), ""))) == sorted(files_in(Folder(str(plain), "")))
