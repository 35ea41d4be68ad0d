"""Retinue's own reading of .gitignore and of the index agrees with git's."""

import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions_app.workspace.git.ignore_patterns import Patterns
from sessions_app.workspace.git.ignores import Ignores, Surroundings
from sessions_app.workspace.git.index_file import merge_indexes, parse_index
from tests.workspace.support import seeded

PATHS = ["a/b/c.x", "a/b/a/b", "a/ab", "a/c.x", "b/a/c", "b/é", "ab/b", "c.x", "b/-", "b/[", "#", "c "]
PIECES = [
    "a",
    "b",
    "c",
    ".x",
    "*",
    "?",
    "[ab]",
    "[!a]",
    "[a-c]",
    "[[:alpha:]]",
    "[]-]",
    "[",
    "\\#",
    "é",
    "\\ ",
]
NAMES = st.just("**") | st.lists(st.sampled_from(PIECES), min_size=1, max_size=2).map("".join).filter(
    lambda n: n != "**"
)
RULE = st.tuples(
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(NAMES, min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "", "/", " "]),
).map("".join)
RULES = st.lists(RULE, max_size=4).map("\n".join)


@seeded(150)
@given(RULES, RULES)
def test_the_same_files_are_ignored(team, outer, inner):
    team.write(dict.fromkeys(PATHS, "") | {".gitignore": outer, "a/.gitignore": inner})
    if not (team.root / ".git").exists():
        team.git("init", "-q")
    listed = team.git("-c", "core.excludesFile=", "ls-files", "-z", "--others", "--exclude-standard").split(
        "\0"
    )
    ignores = Ignores(team.workspace.opened.folder, Surroundings(str(team.root), ()))
    assert {path for path in PATHS if not ignores.outermost(path, False)} == set(listed) & set(PATHS), (
        outer,
        inner,
    )


def test_a_hostile_pattern_is_quick():
    began = time.thread_time()
    patterns = Patterns(["*a" * 40 + "b", "**/a/" * 40 + "b"])
    assert patterns.verdict("a/" * 200 + "a" * 200, False) is None and time.thread_time() - began < 1


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
@pytest.mark.parametrize("layout", ["2", "4"])
def test_git_reads_a_merged_index(team, object_format, layout):
    def index_after(*arguments):
        team.git(*arguments)
        return (team.root / ".git/index").read_bytes()

    team.write({name: name for name in ("d/base", "d/" + "long" * 50, "e/ours", "theirs", "planned")})
    team.git("init", "-q", f"--object-format={object_format}")
    team.git("add", "d")
    base = index_after("update-index", "--index-version", layout)
    theirs = index_after("add", "theirs")
    team.git("rm", "-q", "--cached", "theirs")
    team.git("add", "-N", "planned")
    ours = index_after("add", "e")
    team.write({".git/index": merge_indexes(base, ours, theirs)})
    assert team.git("status", "--short").splitlines() == [
        "A  d/base",
        f"A  d/{'long' * 50}",
        "A  e/ours",
        " A planned",
        "A  theirs",
    ]
    subprocess.run(["git", "fsck", "--no-dangling"], cwd=team.root, check=True, capture_output=True)


@seeded(100)
@given(st.binary(max_size=120))
def test_a_damaged_index_is_no_index(content):
    assert parse_index(b"DIRC\0\0\0\4\xff\xff\xff\xff" + content) is None
