from itertools import product

from hypothesis import example, given
from hypothesis import strategies as st

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.git.ignores import Ignores
from sessions_app.workspace.tracking.collecting import surroundings_of
from tests.support.scenarios import by_hand
from tests.workspace.support import seeded

PATHS = ["/".join(names) for depth in (1, 2) for names in product("ab", repeat=depth)]
parts = st.lists(st.sampled_from(["a", "b", "*", "**", "[^a]", r"\a"]), min_size=1, max_size=4).map("/".join)
rule = st.tuples(st.sampled_from(["", "/", "!", "!/"]), parts, st.sampled_from(["", "/", " ", "\r"]))
rules = st.lists(rule.map("".join), max_size=3).map("\n".join)


@seeded(150)
@given(rules, rules)
@example("a\r", "")
def test_a_subfolder_ignores_what_git_does_from_the_top(team, outer, inner):
    if not (team.root / ".git").exists():
        team.commit()
    team.write({".gitignore": outer, "a/.gitignore": inner} | {f"a/b/{path}": "" for path in PATHS[2:]})
    asked = " ".join(["a/b", *(f"a/b/{path}" for path in PATHS)])
    by_git = by_hand(f"git check-ignore --no-index {asked}", team.root, check=False).split()
    expected = set() if "a/b" in by_git else {path.removeprefix("a/b/") for path in by_git}
    below = Folder(str(team.root / "a/b"), str(team.root / "a/b"))
    ignores = Ignores(below, surroundings_of(below))
    assert {path for path in PATHS if ignores.outermost(path, "/" not in path)} == expected, (outer, inner)
