import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.types import CallToolResult, Tool

from sessions_app.mcp_client import parse_servers
from sessions_app.mcp_client.config import redact
from sessions_app.mcp_client.specs import describe, result_text, with_unique_names

seeded = settings(derandomize=True, deadline=None, database=None)


def document(**servers):
    return json.dumps({"mcpServers": servers})


def test_the_usual_form():
    text = document(
        files={
            "command": "npx",
            "args": ["-p", 80],
            "env": {"DEBUG": True},
            "cwd": "/srv",
            "autoApprove": [],
        },
        web={"type": "streamable-http", "url": "https://mcp.example/x", "headers": {"A": "b"}, "timeout": 5},
        off={"disabled": True},
    )
    assert parse_servers("\ufeff" + text) == {
        "files": {
            "command": "npx",
            "args": ["-p", "80"],
            "env": {"DEBUG": "true"},
            "cwd": "/srv",
            "timeout": 120,
        },
        "web": {"url": "https://mcp.example/x", "headers": {"A": "b"}, "timeout": 5},
    }
    assert parse_servers(" \n") == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"mcpServers": {\n"SECRET"}}', "line 2"),
        ('{"a": {"command": "x"}}', "mcpServers"),
        ('{"mcpServers": {"a": {}, "a": {}}}', "twice"),
        pytest.param("[" * 500_000, "nested", id="deep"),
        (document(a="SECRET"), "'a': it must be an object"),
        (document(a={}), "either `command`"),
        (document(a={"command": "x", "args": "SECRET"}), "`args`"),
        (document(a={"command": "x", "env": {"K": ["SECRET"]}}), "`env`"),
        (document(a={"command": "x", "env": {"K": "SECRET\0"}}), "NUL"),
        (document(a={"command": "x", "env": {"K": "${SECRET}"}}), "not expanded"),
        (document(a={"command": "x", "timeout": 60000}), "seconds"),
        (document(a={"command": "x", "timeout": True}), "seconds"),
        (document(a={"url": "https://mcp.example", "type": "sse"}), "SSE"),
        (document(a={"url": "https://mcp.example:SECRET"}), "`url`"),
        (document(a={"url": "https://mcp.example", "headers": {"A": "SECRET\nB: c"}}), "one line"),
        (document(**{"a.b": {"command": "x"}, "a b": {"command": "x"}}), "same names"),
    ],
)
def test_a_bad_form_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        parse_servers(text)
    assert "SECRET" not in str(raised.value)


values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["", "x", "http://a.example"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@seeded
@given(
    st.sampled_from([{"command": "x"}, {"url": "http://a.example"}]),
    st.dictionaries(st.sampled_from(["command", "url", "args", "env", "cwd", "headers", "timeout"]), values),
)
def test_what_is_accepted_parses_again_to_itself(base, more):
    try:
        servers = parse_servers(document(a=base | more))
    except ValueError as error:
        assert str(error).startswith("Server 'a': ")
    else:
        assert parse_servers(document(**servers)) == servers


@pytest.mark.parametrize(
    "config",
    [
        {"env": {"K": "s3cr3t-0123456789"}},
        {"env": {"DATABASE": "postgres://me:s3cr3t-0123456789@db/x"}},
        {"headers": {"Authorization": "Bearer s3cr3t-0123456789"}},
        {"url": "https://mcp.example/mcp?a=1&key=s3cr3t-0123456789"},
        {"url": "https://mcp.example/s3cr3t-0123456789/mcp"},
        {"args": ["--api-key", "s3cr3t-0123456789"]},
        {"args": ["--token=s3cr3t-0123456789"]},
    ],
)
def test_secrets_are_hidden(config):
    assert redact("refused s3cr3t-0123456789.", config) == "refused ***."


names = st.tuples(st.sampled_from(["", "x" * 60]), st.text("aA._/é", min_size=1, max_size=3)).map("".join)


@seeded
@given(st.dictionaries(st.sampled_from(["a", "a_", "a b", "a__a"]), st.sets(names)))
def test_names_are_valid_and_unique(servers):
    tools = [
        tool
        for server, listed in servers.items()
        for tool in describe(server, [Tool(name=name, input_schema={}) for name in listed])
    ]
    given_names = {tool["spec"]["name"] for tool in with_unique_names(tools)}
    assert len(given_names) == sum(map(len, servers.values()))
    assert all(re.fullmatch(r"mcp__[a-zA-Z0-9_-]{1,59}", name) for name in given_names)


def test_a_schema_becomes_a_plain_object():
    schema = {"anyOf": [{"properties": {"a": {"type": "string"}}}, {"properties": {"b": {}}}]}
    (tool,) = describe("s", [Tool(name="t", input_schema=schema)])
    assert tool["spec"]["parameters"] == {"type": "object", "properties": {"a": {"type": "string"}, "b": {}}}
    assert not tool["read_only"]


def test_a_result_without_text():
    assert result_text(CallToolResult(content=[], structured_content={"n": 1})) == '{"n":1}'
    assert result_text(CallToolResult(content=[])) == "(no output)"
