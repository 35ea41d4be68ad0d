"""Which later commands a remembered one covers."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.tooling.approval import ApprovalReason
from sessions_app.tooling.grants import grant_needed, is_granted, plain_words, widened
from sessions_app.workspace.tools.shell import TOOL


def needed(command, reason=ApprovalReason.ASK_LEVEL):
    return grant_needed(TOOL, TOOL.arguments(command=command), reason)


@pytest.mark.parametrize(
    ("command", "prefix"),
    [
        ("git status --short", "git status"),
        ("git -C web status", "git -C web status"),
        ("pytest -q tests/a.py", "pytest"),
        ("python3 -m pytest -q", "python3 -m pytest"),
        ("python -c 'print(1)'", "python -c 'print(1)'"),
        ("python build.py --fast", "python build.py"),
        ("npm run build", "npm run build"),
        ("uv run pytest -x", "uv run pytest"),
        ("uv run python a.py", "uv run python a.py"),
        ("rm -rf build", "rm -rf build"),
        ("CI=1 npm test\n", "CI=1 npm test"),
    ],
)
def test_the_prefix_that_is_remembered(command, prefix):
    assert widened(needed(command))["subject"] == prefix


@pytest.mark.parametrize(
    "rest",
    [
        "; id",
        " && id",
        " & id",
        " | id",
        " || id",
        " > f",
        " < f",
        " $(id)",
        ' "$(id)"',
        " `id`",
        " <(id)",
        "\nid",
        "\rid",
        " #'\nid #'",
        " ${a:=b}",
        " \\",
        " '",
        "x",
        "-tree",
    ],
)
def test_a_prefix_never_covers_more_than_its_own_program(rest):
    grants = [widened(needed("git status"))]
    assert is_granted(needed("git  'status' -s \"a b\""), grants)
    assert not is_granted(needed(f"git status{rest}"), grants)


def test_a_grant_gives_no_wider_rights_than_were_asked_for():
    asked, network = widened(needed("npm ci")), widened(needed("npm ci", ApprovalReason.NETWORK))
    assert not is_granted(needed("npm ci", ApprovalReason.NETWORK), [asked])
    assert not is_granted(needed("npm ci", ApprovalReason.NO_SANDBOX), [network])
    assert is_granted(needed("npm ci"), [network])
    assert widened(needed("cat a", ApprovalReason.NO_SANDBOX))["subject"] == "cat a"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*"ab  \t''\"\"#();\\$!=\n\u00a0é", "'a b'", '"#("']), max_size=8).map("".join)
)
def test_bash_reads_a_plain_command_as_the_same_words(rest):
    command = f"printf '[%s]' x {rest}"
    if words := plain_words(command):
        printed = subprocess.run(["bash", "-c", command], capture_output=True, text=True, check=True).stdout
        assert printed == "".join(f"[{word}]" for word in words[2:])
