import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.workspace.conventions import cpu_allowance, gathering
from sessions_app.workspace.conventions.bounded_files import MAX_FILE_BYTES, MAX_PROBLEMS
from sessions_app.workspace.conventions.gathering import read_role_files
from sessions_app.workspace.conventions.instructions import (
    MAX_INSTRUCTION_CHARS,
    UNREADABLE,
    nested_instructions,
)
from sessions_app.workspace.files.folder import Folder
from tests.support.scenarios import by_hand


def folder_at(root):
    return Folder(str(root), str(root))


def gather(root, personal=False):
    return gathering.gather(folder_at(root), personal)


def nested(root, *paths):
    return nested_instructions(folder_at(root), list(paths), personal=False)["instructions"]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "repo").mkdir()
    return tmp_path / "repo"


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text if isinstance(text, bytes) else text.encode())


def skill(name, description="Does it"):
    return f"---\nname: {name}\ndescription: {description}\n---\nSteps."


def test_a_workspace_with_none(root):
    assert not any(gather(root).values())
    assert read_role_files(root / "agents") == ({}, [])


def test_instructions_in_any_case_and_the_same_text_once(root):
    write(root, {"agents.MD": "\ufeffA\r\nB\r\n", "Claude.md": "A\nB", ".claude/CLAUDE.md": "C"})
    assert gather(root)["instructions"] == {"agents.MD": "A\nB", ".claude/CLAUDE.md": "C"}


def test_imports_are_followed_outside_code_and_inside_the_root(root):
    text = (
        "See @docs/a.md, @my\\ notes and @AGENTS.md. Ask @someone or me@b.md.\n"
        "`@b.md`\n```\n@b.md\n```\n@../secret.md @~/mine.md @gone.md"
    )
    files = {"AGENTS.md": "Rules", "CLAUDE.md": text, "docs/a.md": "@c.md @../CLAUDE.md", "docs/c.md": "C"}
    write(root, files | {"my notes": "N", "b.md": "B", "../secret.md": "S"})
    found = gather(root)
    assert found["instructions"] == files | {"my notes": "N"}
    assert found["problems"] == [
        "CLAUDE.md: its import of ../secret.md was skipped: it is outside the workspace",
        "CLAUDE.md: its import of ~/mine.md was skipped: it is outside the workspace",
        "CLAUDE.md: its import of gone.md was skipped: there is no such file",
    ]


def test_imports_stop_after_five_hops(root):
    write(root, {"CLAUDE.md": "@1.md"} | {f"{n}.md": f"@{n + 1}.md" for n in range(1, 9)})
    found = gather(root)
    assert list(found["instructions"])[-1] == "5.md"
    assert "import of 6.md was skipped" in found["problems"][0]


def test_links_are_followed_only_inside_the_root(root):
    write(root.parent, {"out/agents/a.md": "SECRET", "out/SKILL.md": skill("SECRET"), "out/x.md": "SECRET"})
    write(root, {"CLAUDE.md": "@link/x.md", "kept/SKILL.md": skill("kept"), ".claude/agents/ok.md": "ok"})
    (root / ".claude/skills").mkdir()
    leaving = {"AGENTS.md": "x.md", ".opencode": "", ".claude/skills/s": "", ".claude/agents/b.md": "x.md"}
    for path, target in (leaving | {"link": ""}).items():
        (root / path).symlink_to(root.parent / "out" / target)
    (root / ".claude/skills/kept").symlink_to("../../kept")
    (root / ".claude/agents/loop").symlink_to(".")
    found = gather(root)
    assert "SECRET" not in str(found)
    assert found["role_files"] == {".claude/agents/ok.md": "ok"}
    assert [item["path"] for item in found["skills"]] == [".claude/skills/kept/SKILL.md"]
    expected = {f"{path}: skipped: it leads outside the folder" for path in [*leaving, "link/x.md"]}
    assert set(found["problems"]) == expected


def test_what_cannot_be_read_is_named(root):
    roles = {"big.md": "x" * (MAX_FILE_BYTES + 1), "wide.md": "text".encode("utf-16-le")}
    write(root / ".claude/agents", roles)
    os.mkfifo(root / "AGENTS.md")
    (root / "CLAUDE.md").symlink_to("nothing")
    found = gather(root)
    assert found["instructions"] == {"AGENTS.md": UNREADABLE, "CLAUDE.md": UNREADABLE}
    assert found["role_files"] == {}
    assert found["problems"] == [
        "AGENTS.md: skipped: it is not a regular file",
        "CLAUDE.md: skipped: No such file or directory",
        ".claude/agents/big.md: skipped: it is larger than 256 KiB",
        ".claude/agents/wide.md: skipped: it is not UTF-8 text; save it as UTF-8",
    ]


def test_long_instructions_are_cut_and_say_where_to_read_on(root):
    write(root, {"AGENTS.md": "é" * (MAX_INSTRUCTION_CHARS + 1), "CLAUDE.md": "More"})
    found = gather(root)
    kept = "é" * MAX_INSTRUCTION_CHARS
    assert found["instructions"] == {"AGENTS.md": f"{kept}\n\n[Cut here. Read the rest in AGENTS.md.]"}
    assert [problem.split(": ")[:2] for problem in found["problems"]] == [
        ["AGENTS.md", "cut"],
        ["CLAUDE.md", "skipped"],
    ]


def test_skills_are_listed_by_description(root):
    files = {
        ".agents/skills/pdf/SKILL.md": skill("pdf", "Use for: forms\nand tables"),
        ".agents/skills/pdf/examples/SKILL.md": skill("inner"),
        ".claude/skills/pdf/SKILL.md": skill("pdf", "Use for: forms and tables"),
        ".claude/skills/group/plain/skill.md": "---\n---\n# Tidies up\n\nSteps.",
        ".claude/skills/deploy/SKILL.md": "---\ndescription: D\ndisable-model-invocation: true\n---\n",
        ".claude/skills/broken/SKILL.md": "---\nname: broken",
        ".claude/skills/README.md": "About",
    }
    write(root, files)
    found = gather(root)
    assert found["skills"] == [
        {"name": "pdf", "description": "Use for: forms and tables", "path": ".claude/skills/pdf/SKILL.md"},
        {"name": "plain", "description": "Tidies up", "path": ".claude/skills/group/plain/skill.md"},
    ]
    assert found["problems"] == [
        ".claude/skills/broken/SKILL.md: skipped: its front matter has no closing line of ---"
    ]


def test_role_files_come_from_every_folder(root):
    files = {".claude/agents/a/b/c.MD": "1", ".opencode/agents/d.md": "2", ".opencode/agent/e.md": "3"}
    write(root, files | {".claude/agents/notes.txt": "", ".claude/agents/._c.md": "\0"})
    found = gather(root)
    assert (found["role_files"], found["problems"]) == (files, [])
    assert read_role_files(root / ".opencode/agents") == ({"agents/d.md": "2"}, [])


def test_counts_are_bounded(root, monkeypatch):
    monkeypatch.setattr(gathering, "MAX_ROLE_FILES", 2)
    write(root / "agents", {f"{n}.md": "x" for n in range(4)})
    texts, (problem,) = read_role_files(root / "agents")
    assert list(texts) == ["agents/0.md", "agents/1.md"]
    assert problem.startswith("agents/2.md: skipped, with the role files after it")
    write(root, {"CLAUDE.md": " ".join(f"@{n}.md" for n in range(MAX_PROBLEMS + 7))})
    assert gather(root)["problems"][MAX_PROBLEMS:] == ["7 more files have problems"]


def test_a_repositorys_mcp_servers_are_only_reported(root):
    write(root, {".mcp.json": '{"mcpServers": {"x": {"command": "true"}}}'})
    (problem,) = gather(root)["problems"]
    assert problem.startswith(".mcp.json: ") and "never started" in problem and "admin" in problem


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["@", " @", "..", "/", "a", "link", "out.md", "`", "\n", "\\ ", "x" * 300])))
def test_no_import_reaches_outside(tmp_path_factory, parts):
    root = tmp_path_factory.mktemp("imports") / "repo"
    text = "Read " + "".join(parts)
    write(root, {"CLAUDE.md": text + " @a/out.md", "../out.md": "SECRET", "a/out.md": "inside"})
    (root / "link").symlink_to("..")
    assert set(gather(root)["instructions"].values()) <= {text + " @a/out.md", "inside", UNREADABLE}


def test_a_file_in_another_encoding_is_named_unless_its_mark_says_which(root):
    write(root, {"AGENTS.md": "规则".encode("utf-16"), "CLAUDE.md": "Rules: 规则".encode("gbk")})
    found = gather(root)
    assert found["instructions"]["AGENTS.md"] == "规则"
    assert found["instructions"]["CLAUDE.md"].startswith("Rules: ")
    assert [problem[:26] for problem in found["problems"]] == ["CLAUDE.md: it is not UTF-8"]


def test_a_subfolder_has_its_repositorys_set_up_with_the_nearest_last(root):
    names = [
        "AGENTS.md",
        ".claude/rules/a/style.md",
        "apps/CLAUDE.md",
        "apps/web/AGENTS.md",
        "apps/api/AGENTS.md",
    ]
    write(root, {name: f"From {name}" for name in [*names, "../AGENTS.md", "CLAUDE.local.md", "guide.md"]})
    write(root, {".claude/skills/s/SKILL.md": skill("s"), ".claude/agents/r.md": "Role", ".env": "SECRET"})
    write(root, {"apps/web/CLAUDE.md": "@../../guide.md @../../.env @../../../AGENTS.md"})
    by_hand("git init -q", root)
    found = gather(root / "apps/web")
    assert list(found["instructions"]) == [
        *("../../AGENTS.md", "../../.claude/rules/a/style.md", "../CLAUDE.md"),
        *("AGENTS.md", "CLAUDE.md", "../../guide.md", "../../.env"),
    ]
    assert "SECRET" not in str(found)
    assert found["skills"][0]["text"] == skill("s")
    assert found["role_files"] == {"../../.claude/agents/r.md": "Role"}
    assert "../../CLAUDE.local.md" in gather(root / "apps/web", personal=True)["instructions"]


@pytest.mark.parametrize("home_is_in_git", [False, True])
def test_the_home_folder_is_read_only_for_its_owner(root, monkeypatch, home_is_in_git):
    monkeypatch.setenv("HOME", str(root))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR")
    write(root, {".claude/CLAUDE.md": "Mine @~/notes.md", "notes.md": "Notes", "work/CLAUDE.md": "Work"})
    write(
        root, {".claude/agents/r.md": "Role", ".claude/skills/s/SKILL.md": skill("s"), "diary.md": "SECRET"}
    )
    write(root, {"work/app/CLAUDE.md": "App @~/diary.md"})
    if home_is_in_git:
        by_hand("git init -q", root)
    others = gather(root / "work/app")
    assert (list(others["instructions"]), others["skills"], others["role_files"]) == (["CLAUDE.md"], [], {})
    own = gather(root / "work/app", personal=True)
    assert list(own["instructions"]) == ["~/.claude/CLAUDE.md", "~/notes.md", "~/work/CLAUDE.md", "CLAUDE.md"]
    assert (len(own["skills"]), own["role_files"]) == (1, {"~/.claude/agents/r.md": "Role"})


def test_a_path_brings_the_instructions_of_the_folders_that_lead_to_it(root):
    write(
        root,
        {
            name: name
            for name in ("AGENTS.md", "a/AGENTS.md", "a/b/claude.md", "c/AGENTS.md", "../x/AGENTS.md")
        },
    )
    assert list(nested(root, "a/b/new/file.py")) == ["a/AGENTS.md", "a/b/claude.md"]
    assert list(nested(root, str(root / "c"))) == ["c/AGENTS.md"]
    assert nested(root, "top.py", "../x/file.py", "a\0") == {}
    write(root, {"c/AGENTS.override.md": "Instead"})
    assert nested(root, "c/f") == {"c/AGENTS.override.md": "Instead"}


@pytest.mark.parametrize(
    "header",
    [
        'paths:\n  - "src/**/*.{ts,tsx}"',
        "paths: src/**/*.{ts,tsx}, lib/*",
        "paths: **/*.tsx",
        'paths: ["*.tsx"]',
    ],
)
def test_a_rule_with_paths_applies_only_to_those(root, header):
    write(root, {".claude/rules/ui.md": f"---\n{header}\n---\nUse hooks."})
    found = gather(root)
    assert (found["instructions"], found["has_path_rules"]) == ({}, True)
    assert list(nested(root, "src/ui/page.tsx")) == [".claude/rules/ui.md"]
    assert nested(root, "src/ui/page.py") == {}


def test_reading_stops_when_its_time_is_spent(root, monkeypatch):
    write(root, {".claude/skills/s/SKILL.md": skill("s")})
    monkeypatch.setattr(cpu_allowance, "MOST_CPU_SECONDS", -1)
    found = gather(root)
    assert (found["skills"], found["problems"]) == ([], [f".claude/skills/s: {cpu_allowance.OUT_OF_TIME}"])


@pytest.mark.parametrize(("count", "cause"), [(30_000, "longer than"), (5000, "more than 2,000 values")])
def test_a_huge_list_in_front_matter_is_refused(root, count, cause):
    write(root, {".claude/skills/s/SKILL.md": skill("[" + "a," * count + "a]")})
    assert cause in gather(root)["problems"][0]
