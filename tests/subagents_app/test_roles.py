import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.mcp_client.names import fitted, with_digest
from subagents_app.roles.loading import BUILT_IN, allows, find_role, load_roles

seeded = settings(derandomize=True, deadline=None, database=None)
WORKSPACE_TOOLS = ("read_file", "write_file", "edit_file", "shell", "glob", "grep")
ALL = " ".join(WORKSPACE_TOOLS)
CLEAN = """---
name: auditor
description: Audits code. Triggers on: 'audit', issue #12
tools: Read, Grep, Bash
disallowedTools: mcp__db
model: sonnet
maxTurns: 7
isolation: worktree
color: red
---
Look closely.

---
Then report.
"""
AUDITOR = {
    "name": "auditor",
    "description": "Audits code. Triggers on: 'audit', issue #12",
    "prompt": "Look closely.\n\n---\nThen report.",
    "tools": ["grep", "read_file", "shell"],
    "disallowed_tools": ["mcp__db"],
    "model": "sonnet",
    "effort": "",
    "max_turns": 7,
    "isolation": "worktree",
    "read_only": False,
}


def load(header):
    roles, problems = load_roles({"agents/x.md": f"---\n{header}\n---\nPrompt."})
    return roles.get("x"), problems


def offered(role):
    return " ".join(tool for tool in WORKSPACE_TOOLS if allows(role, tool))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n"
        + CLEAN.replace("---\nname", "---  \n\n# A comment\nname").replace("red\n---", "red\n--------"),
        CLEAN.replace("name:", "Name:").replace("maxTurns", "MAX_TURNS").replace("dTools", "d-tools"),
        CLEAN.replace("tools: Read, Grep, Bash", "tools:read grep BASH  # enough"),
        CLEAN.replace("tools: Read, Grep, Bash", "tools:\n\t- Read\n\t- Grep\n\t- Bash"),
        CLEAN.replace("tools: Read, Grep, Bash", "tools:\n- Read\n- Grep\n- Bash"),
        CLEAN.replace("tools: Read, Grep, Bash", " tools: [Read, 'Grep', Bash"),
        CLEAN.replace("code. Triggers", "code.\nTriggers"),
        CLEAN.replace("description: ", "description: >-\n  "),
        CLEAN.replace("description: ", "description: |\n"),
        CLEAN.replace("maxTurns: 7", 'steps: "7"').replace("worktree", "Worktree"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_role(text):
    roles, problems = load_roles({"a.md": text})
    assert (roles["auditor"], problems) == (AUDITOR, [])


def test_a_description_runs_on_through_its_examples():
    lines = ["Use it. Examples:", "<example>", "Context: a bug", 'user: "fix"', "model: User", "</example>"]
    role, problems = load("description: " + "\n".join(lines) + "\nassistant: ok\ncolor: red\ntools: Read")
    assert role["description"] == " ".join(lines) + " assistant: ok"
    assert (role["model"], role["tools"], problems) == ("", ["read_file"], [])


@pytest.mark.parametrize(
    ("header", "tools", "read_only"),
    [
        ("model: inherit", ALL, False),
        ("tools:", ALL, False),
        ("tools: *", ALL, False),
        ("tools: []", "", False),
        ('tools: ""', "", False),
        ("tools: LS, MultiEdit, WebFetch, Task(a, b)", "edit_file glob", False),
        ("tools: Read, Bash", "read_file shell", False),
        ("tools: Bash(*), Bash(git:*)", "shell", False),
        ("tools: Read, Bash(git diff:*), Bash(git log:*)", "read_file shell", True),
        ("tools: Read, Write\ndisallowedTools: Write", "read_file", False),
        ("disallowedTools: Write, Edit", "read_file shell glob grep", True),
        ("disallowedTools: [`Bash`]", "read_file write_file edit_file glob grep", False),
        ("permissionMode: plan", ALL, True),
        ("permissionMode: bypassPermissions", ALL, False),
        ("tools: {read: true, bash: false, patch: false}", "read_file write_file edit_file glob grep", False),
        ("tools:\n  write: false", "read_file shell glob grep", True),
        ("tools:\n  write: false\n  edit: true", "read_file edit_file shell glob grep", False),
        ("tools:\n  *: false\n  bash: true", "shell", False),
        ("permission: deny", "", False),
        ("permission:\n  edit: deny\n  bash: deny", "read_file glob grep", True),
        ("permission:\n  bash: deny\n  '*': allow", ALL, False),
        (
            "permission:\n  edit: deny\n  bash:\n    '*': ask\n    git *: allow",
            "read_file shell glob grep",
            True,
        ),
        ("permissions:\n  - {action: edit, resource: '*', effect: deny}", "read_file shell glob grep", True),
    ],
)
def test_tool_settings(header, tools, read_only):
    role, problems = load(header)
    assert (offered(role), role["read_only"], problems) == (tools, read_only, [])


@pytest.mark.parametrize(
    ("header", "lost"),
    [
        ("tools: Read, Edit, Bash(git diff:*)", "shell"),
        ("tools: Bash(git diff:*", "shell"),
        ("disallowedTools: Bash(rm:*)", "shell"),
        ("tools: Read, Write(docs/*)", "write_file"),
        ("permission:\n  bash: ask", "shell"),
        ("permission:\n  read:\n    '*.env': deny", "read_file"),
    ],
)
def test_a_rule_that_cannot_be_enforced_withholds_the_tool_and_says_so(header, lost):
    role, (problem,) = load(header)
    assert not allows(role, lost)
    assert problem.startswith(f"agents/x.md: loaded without {lost}:")


def test_a_list_of_only_foreign_tools_is_reported():
    role, (problem,) = load("tools: WebSearch")
    assert role["tools"] == [] and "loaded with no tools" in problem


@pytest.mark.parametrize(
    "header",
    [
        "tools: mcp__my.db",
        "tools: mcp__my_db__*",
        "tools: [mcp__my_db__Run]",
        "tools: {'*': false, my_db_*: true}",
        "tools: {my_dbx_*: false}",
        "disallowedTools: mcp__my_dbx",
        "permission: {my_dbx_run: deny}",
    ],
)
def test_mcp_tools_are_matched_by_name_server_or_pattern(header):
    role, _ = load(header)
    assert allows(role, "mcp__my_db__Run")
    assert not allows(role, "mcp__my_dbx__Run")


def test_a_denial_follows_an_mcp_tool_that_was_renamed():
    long = "mcp__db__" + "drop" * 20
    role, _ = load(f"disallowedTools: {long}, mcp__db__a.b")
    assert not allows(role, fitted(long))
    assert not allows(role, with_digest("mcp__db__a_b", "a.b"))
    assert allows(role, fitted(long + "s"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Notes", "does not begin with front matter"),
        ("---\nname: x\nPrompt", "no closing line"),
        ("---\njust words\n---\nPrompt", "not `key: value`"),
        ("---\nname: x\n---\n", "neither a description nor a prompt"),
        ("---\nname: [a, b]\n---\nP", "`name` must be one value"),
        ("---\nmaxTurns: 0\n---\nP", "`maxTurns` must be a whole number"),
        ("---\nisolation: docker\n---\nP", "`isolation` must be"),
        ("---\ntools: Read\ntools: Bash\n---\nP", "set twice"),
        ("---\ntools: {bash: maybe}\n---\nP", "true or false"),
        ("---\ntools:\n  bash: false\n read: true\n---\nP", "nor a valid map"),
        ("---\npermission:\n  bash: never\n---\nP", "allow, ask or deny"),
        ("---\na: &a [x, x]\ndisallowedTools: [*a, *a]\n---\nP", "alias"),
        pytest.param("---\ntools: " + "[" * 5000 + "\n---\nP", "nested", id="deep"),
        pytest.param("---\ndescription: " + "x" * 70_000 + "\n---\nP", "longer than", id="long"),
    ],
)
def test_an_unusable_file_is_named_with_the_cause(text, cause):
    roles, (problem,) = load_roles({"agents/x.md": text})
    assert roles == BUILT_IN
    assert problem.startswith("agents/x.md: skipped: ") and cause in problem


def test_an_alias_bomb_under_unknown_keys_is_never_expanded():
    bomb = "\n".join(f"k{n}: &k{n} [{f'*k{n - 1},' * 9}]" for n in range(1, 40))
    role, problems = load(f"k0: &k0 x\n{bomb}\ntools: Read")
    assert (role["tools"], role["description"], problems) == (["read_file"], "Prompt.", [])


def test_later_sources_override_and_read_only_built_ins_stay_so():
    def file(name, prompt):
        return f"---\nname: {name}\ntools: Write\n---\n{prompt}"

    roles, problems = load_roles(
        {"home/a.md": file("Helper", "home"), "home/off.md": "---\ndisable: true\n---\nP"},
        {"a.md": file("helper", "repo"), "b.md": file("HELPER", "again"), "r.md": file("Reviewer", "mine")},
    )
    assert list(roles) == ["default", "explorer", "reviewer", "worker", "helper"]
    assert find_role(roles, " HELPER")["prompt"] == "repo"
    assert find_role(roles, "nobody") is None
    assert problems == ["b.md: skipped: a.md already defines the role HELPER"]
    assert roles["reviewer"]["prompt"] == "mine" != BUILT_IN["reviewer"]["prompt"]
    assert [name for name, role in roles.items() if role["read_only"]] == ["explorer", "reviewer"]


NAMES = {"Read": "read_file", "Write": "write_file", "Edit": "edit_file", "Bash": "shell", "Grep": "grep"}
tool_lists = st.lists(st.sampled_from(list(NAMES)), unique=True)
prose = st.text("abc :#'\"-[]{}*&!|>%@é\n", min_size=1, max_size=200).filter(str.strip)


@seeded
@given(prose, tool_lists, tool_lists, st.sampled_from([True, False, None]))
def test_valid_yaml_means_what_a_yaml_library_wrote(description, tools, denied, flow):
    lists = yaml.safe_dump({"tools": tools, "disallowedTools": denied}, default_flow_style=flow)
    header = yaml.safe_dump({"description": "a" + description}, width=30) + (lists if not flow else "")
    role, _ = load(header + (f"tools: {json.dumps(tools)}\ndisallowedTools: {denied}" if flow else ""))
    assert role["description"] == " ".join(f"a{description}".split())
    assert set(offered(role).split()) == {NAMES[name] for name in tools if name not in denied}


fragments = st.sampled_from(
    [
        *("\ntools:", "\npermission:", "\npermissions:", "\ndisallowedTools:", "\nname:", "\ndescription:"),
        *("\n  ", "- ", " ", "action: ", "effect: ", "resource: ", "bash: ", "deny", "Read", '"\\UFFFFFFFF"'),
        *"[]{}()*&!\"',?\0\ud800",
    ]
)


@settings(seeded, max_examples=500)
@given(st.lists(fragments, max_size=20))
def test_any_header_gives_a_storable_role_or_a_problem(parts):
    roles, problems = load_roles({"x.md": "---\ntools:" + "".join(parts) + "\n---\nP"})
    assert len(roles) > len(BUILT_IN) or problems[0].startswith("x.md: skipped")
    assert b"\\u0000" not in json.dumps(roles, ensure_ascii=False).encode()


@pytest.mark.parametrize(
    ("line", "effort"), [("effort: High", "high"), ("reasoningEffort: low", "low"), ("effort: inherit", "")]
)
def test_a_role_takes_an_effort(line, effort):
    roles, problems = load_roles({"x.md": f"---\n{line}\n---\nP", "y.md": "---\neffort: very high\n---\nP"})
    assert roles["x"]["effort"] == effort
    assert problems == [
        "y.md: skipped: `effort` must be one word, such as low, medium or high, not 'very high'"
    ]
