import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.workspace.conventions import gathering
from sessions_app.workspace.conventions.bounded_files import MAX_FILE_BYTES, MAX_PROBLEMS
from sessions_app.workspace.conventions.gathering import gather, read_role_files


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
    assert gather(root) == {"instructions": {}, "skills": [], "role_files": {}, "problems": []}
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
    roles = {"big.md": "x" * (MAX_FILE_BYTES + 1), "wide.md": "text".encode("utf-16")}
    write(root / ".claude/agents", roles)
    os.mkfifo(root / "AGENTS.md")
    (root / "CLAUDE.md").symlink_to("nothing")
    found = gather(root)
    assert found["instructions"] == found["role_files"] == {}
    assert found["problems"] == [
        "AGENTS.md: skipped: it is not a regular file",
        "CLAUDE.md: skipped: No such file or directory",
        ".claude/agents/big.md: skipped: it is larger than 256 KiB",
        ".claude/agents/wide.md: skipped: it is not UTF-8 text; save it as UTF-8",
    ]


def test_long_instructions_are_cut_and_say_where_to_read_on(root):
    write(root, {"AGENTS.md": "é" * (gathering.MAX_INSTRUCTION_CHARS + 1), "CLAUDE.md": "More"})
    found = gather(root)
    kept = "é" * gathering.MAX_INSTRUCTION_CHARS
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
    assert set(gather(root)["instructions"].values()) <= {text + " @a/out.md", "inside"}
