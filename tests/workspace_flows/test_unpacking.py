import gzip
import io
import stat
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.archives import unpacking
from sessions_app.common.errors import Rejected, TooLarge
from tests.support.scenarios import put
from tests.workspace_flows.support import commit_all, contents, git

LINK, HARD, FOLDER = tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.DIRTYPE


def entry(name, kind=tarfile.REGTYPE, target="", **fields):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, target
    for field, value in fields.items():
        setattr(member, field, value)
    return member


def tar(*members, compression=""):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=f"w:{compression}") as archive:
        for member in (entry(each) if isinstance(each, str) else each for each in members):
            member.size = 4 if member.isreg() else 0
            archive.addfile(member, io.BytesIO(b"text"))
    return data.getvalue()


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def zip_link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.fixture
def unpack(tmp_path):
    return lambda data: unpacking.unpack(io.BytesIO(data), Path(tempfile.mkdtemp(dir=tmp_path)))


LAYOUTS = {
    "one folder": (tar("app/a", "app/src/b", compression="xz"), ["a", "src", "src/b"]),
    "two folders": (tar("src/a", "doc/b", compression="bz2"), ["doc", "doc/b", "src", "src/a"]),
    "one file": (tar("a"), ["a"]),
    "its own root": (tar(entry(".", FOLDER), "./src/a"), ["src", "src/a"]),
    "only sources": (tar("src/a"), ["src", "src/a"]),
    "a repository named src": (tar("src/.git/HEAD"), [".git", ".git/HEAD"]),
    "only git": (tar(".git/HEAD"), [".git", ".git/HEAD"]),
    "finder": (zipped({"app/a": "", "app/.DS_Store": "", "__MACOSX/app/._a": ""}), ["a"]),
    "macOS tar": (tar("._app", "app/._a", "app/a"), ["a"]),
    "backslashes": (zipped({"app\\": "", "app\\src\\a": ""}), ["src", "src/a"]),
    "unmarked UTF-8": (zipped({"caf12": ""}).replace(b"caf12", "café".encode()), ["café"]),
    "zip link": (zipped({"app/a": "", zip_link("app/b"): "a"}), ["a", "b"]),
    "appended": (tar(entry("a", mode=0o444), "a"), ["a"]),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_layout_is_what_users_expect(unpack, name):
    data, expected = LAYOUTS[name]
    assert sorted(contents(unpack(data), without=())) == expected


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
@pytest.mark.parametrize(
    ("files", "prefix"),
    [
        (["src/app.py", "src/README.md"], ""),
        (["shop/app.py"], ""),
        (["src/app.py"], "project/"),
        (["app.py"], "project-main/"),
        (["app.py", "README.md"], "project/"),
    ],
)
def test_a_git_archive_has_the_paths_of_its_repository(unpack, tmp_path, kind, files, prefix):
    put(tmp_path / "project", dict.fromkeys(files, "text"))
    commit_all(tmp_path / "project")
    git(tmp_path / "project", "archive", f"--prefix={prefix}", "-o", f"../packed.{kind}", "HEAD")
    folder = unpack((tmp_path / f"packed.{kind}").read_bytes())
    assert all((folder / name).is_file() for name in files)


def test_modes_links_and_times_are_kept_but_not_setuid(unpack):
    members = (
        entry("run", mode=0o4755, mtime=10**9),
        entry("copy", HARD, "run"),
        entry("d/up", LINK, "../run"),
    )
    folder = unpack(tar(*members, entry("d", FOLDER, mode=0o555)))
    assert contents(folder) == {
        "run": (0o100755, b"text"),
        "copy": (0o100644, b"text"),
        "d": (0o40755, False),
        "d/up": (0o120777, "../run"),
    }
    assert (folder / "run").stat().st_mtime == 10**9


REFUSED = {
    "parent": (tar("a/../../b"), "leads out"),
    "absolute": (tar("/b"), "leads out"),
    "zip parent": (zipped({"..\\b": ""}), "leads out"),
    "drive": (zipped({"C:\\b": ""}), "leads out"),
    "link up": (tar("a", entry("b", LINK, "..")), "leads out"),
    "link above the top folder": (tar("app/a", entry("app/b", LINK, "../app/a")), "leads out"),
    "links that add up": (tar("a", entry("b", LINK, "."), entry("c", LINK, "b/..")), "leads out"),
    "zip link": (zipped({zip_link("b"): "../c"}), "leads out"),
    "virtual environment": (
        tar("app/.venv/pyvenv.cfg", entry("app/.venv/bin/python", LINK, "/usr/bin/python3")),
        "Leave out '.venv'.*git archive",
    ),
    "file under a link": (tar(entry("b", LINK, ".."), "b/c"), "clash"),
    "file under a file": (tar("a", "a/b"), "clash"),
    "hard link out": (tar(entry("b", HARD, "../c")), "leads out"),
    "hard link to nothing": (tar(entry("b", HARD, "c")), "no file"),
    "device": (tar(entry("a", tarfile.CHRTYPE)), "special"),
    "pipe": (tar(entry("a", tarfile.FIFOTYPE)), "special"),
    "deep": (tar("a/" * 200 + "b"), "too long"),
    "long": (tar("a" * 300), "too long"),
    "cut between files": (tar("a", "b")[:1024], "damaged"),
    "cut zip": (zipped({"a": "text"})[:-10], "damaged"),
    "bad checksum": (gzip.compress(tar("a"))[:-8] + bytes(8), "damaged"),
    "empty": (zipped({}), "no files"),
    "nothing": (b"", "not a zip or tar"),
    "lzma zip": (zipped({"a": ""}, zipfile.ZIP_LZMA), "compression"),
    "huge file": (gzip.compress(entry("a", size=1 << 40).tobuf()), "unpacks to more"),
    "huge header": (tar(entry("a", pax_headers={"comment": "x" * (1 << 20)}), compression="gz"), "too large"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_archive_is_refused_with_its_cause(unpack, name):
    data, cause = REFUSED[name]
    with pytest.raises(Rejected, match=cause):
        unpack(data)


@pytest.mark.parametrize(
    ("limit", "data"),
    [
        ("MOST_ENTRIES", tar(*map(str, range(21)))),
        ("MOST_ENTRIES", tar("a/" * 21 + "b")),
        ("LARGEST_ARCHIVE", tar("a")),
        ("LARGEST_UNPACKED", zipped({"a": bytes(21)})),
        ("LARGEST_UNPACKED", tar("a", *(entry(str(n), HARD, "a") for n in range(5)))),
    ],
    ids=["entries", "implied folders", "archive", "unpacked", "hard links"],
)
def test_limits_hold(unpack, monkeypatch, limit, data):
    monkeypatch.setattr(unpacking, limit, 20)
    with pytest.raises(TooLarge):
        unpack(data)


def test_a_repository_keeps_its_history_and_loses_what_could_run_or_point_out(unpack, workspace):
    commit_all(workspace)
    for name in ("core.fsmonitor", "include.path", "filter.x.clean", "remote.origin.url", "core.worktree"):
        git(workspace, "config", name, "./elsewhere")
    planted = [".git/hooks/post-index-change", ".git/objects/info/alternates", ".git/commondir", "inner/.git"]
    (workspace / "inner").mkdir()
    for name in planted:
        (workspace / name).write_text("gitdir: ../elsewhere\n")
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.add(workspace, "project")

    folder = unpack(data.getvalue())
    assert not [name for name in planted if (folder / name).exists()]
    settings = git(folder, "config", "--local", "--list").split()
    assert [line for line in settings if "elsewhere" in line] == ["remote.origin.url=./elsewhere"]
    assert (git(folder, "log", "--format=%s"), git(folder, "status", "--short")) == ("Start\n", "")


def stays_inside_or_is_refused(data):
    with tempfile.TemporaryDirectory() as outer:
        (scratch := Path(outer, "scratch")).mkdir()
        try:
            folder = unpacking.unpack(io.BytesIO(data), scratch)
        except Rejected:
            pass
        else:
            for path in folder.rglob("*"):
                assert not path.exists() or path.resolve().is_relative_to(folder.resolve())
        assert list(Path(outer).iterdir()) == [scratch]


PATHS = st.lists(st.sampled_from(["a", "b", "a", "b", ".", "..", ".git"]), min_size=1, max_size=3).map(
    "/".join
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    st.lists(
        st.builds(entry, PATHS, st.sampled_from([tarfile.REGTYPE, LINK, HARD, FOLDER]), PATHS), max_size=4
    )
)
def test_no_mix_of_entries_gets_out(members):
    stays_inside_or_is_refused(tar(*members))


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    st.sampled_from([data for data, _ in LAYOUTS.values()]),
    st.integers(0, 600),
    st.binary(min_size=1, max_size=4),
)
def test_damage_anywhere_is_no_server_error(data, at, junk):
    at %= len(data)
    stays_inside_or_is_refused(data[:at] + junk + data[at + len(junk) :])
