"""Walking and removing trees."""

import os
import resource
import stat

import pytest

from sessions_app.workspace.files.trees import remove_tree, walk
from tests.operations.support import ODD_TREES, as_ordinary_user, make_tree
from tests.support.scenarios import put


@pytest.mark.parametrize("kind", ODD_TREES)
def test_an_odd_tree_is_walked_and_removed_with_few_open_files(kind):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with as_ordinary_user() as folder:
        make_tree(folder / "top", kind)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 10, limits[1]))
        try:
            walks = [[(e.path, e.status.st_mode) for e in walk(folder / "top", stat.S_IRWXU)] for _ in "12"]
            remove_tree(folder / "top")
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert sum(path.endswith("/f") for path, _ in walks[0]) == 1
        assert walks[0] == walks[1]  # the modes were put back
        assert os.listdir(folder) == []


def test_a_folder_that_cannot_be_listed_says_so():
    with as_ordinary_user() as folder:
        make_tree(folder, "unreadable")
        assert [entry.path for entry in walk(folder) if entry.error] == ["a"]


def test_removal_follows_no_link_and_takes_a_missing_path(tmp_path):
    put(tmp_path, {"outside/kept": "x", "top/file": "x"})
    for link in ("top/link", "link"):
        (tmp_path / link).symlink_to(tmp_path / "outside")
    for name in ("top", "link", "missing", "missing/too"):
        remove_tree(tmp_path / name)
    assert [entry.path for entry in walk(tmp_path) if not entry.finished] == ["", "outside", "outside/kept"]


@pytest.mark.parametrize("moved", [["a/b"], ["a/b", "a"]])
def test_a_walk_does_not_follow_a_folder_that_is_moved_out(tmp_path, moved):
    put(tmp_path, {"top/a/b/file": "", "top/a/c": "", "top/z": "", "outside/c": "secret"})
    seen = []
    for entry in walk(tmp_path / "top"):
        if not entry.is_folder:
            seen.append((entry.path, entry.status.st_size))
        if entry.name == "file":
            for path in moved:
                (tmp_path / "top" / path).rename(tmp_path / "outside" / path[-1])
    assert seen == [("a/b/file", 0), *[("a/c", 0)] * (moved == ["a/b"]), ("z", 0)]
