import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.types import CallToolResult, TextContent, Tool

from sessions_app.mcp_client import parse_servers
from sessions_app.mcp_client.config import ready_to_start, redact
from sessions_app.mcp_client.results import answer_of
from sessions_app.mcp_client.specs import describe, usable_tools, with_unique_names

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
        ('{"command": "x"}', "by name"),
        ('{"mcpServers": {"a": {}, "a": {}}}', "twice"),
        pytest.param("[" * 500_000, "nested", id="deep"),
        (document(a="SECRET"), "'a': it must be an object"),
        (document(a={}), "either `command`"),
        (document(a={"command": "x", "args": "SECRET"}), "`args`"),
        (document(a={"command": "x", "env": {"K": ["SECRET"]}}), "`env`"),
        (document(a={"command": "x", "env": {"K": "SECRET\0"}}), "NUL"),
        (document(a={"command": "x", "env": {"K": "SECRET${NOT_SET}"}}), "NOT_SET is not set"),
        (document(a={"command": "x", "args": ["${input:key}"]}), "only an editor"),
        (document(a={"command": "x", "timeout": 60000}), "seconds"),
        (document(a={"command": "x", "timeout": True}), "seconds"),
        (document(a={"url": "https://mcp.example", "type": "ws"}), "http or sse"),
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


ENTRY = '"s": {"command": "npx", "args": ["a//b", ",]"]}'


@pytest.mark.parametrize(
    "text",
    [
        f"{{{ENTRY}}}",
        f"{ENTRY},",
        f'"mcpServers": {{{ENTRY}}}',
        f'{{"inputs": [], "servers": {{{ENTRY}}}}}',
        f'{{"editor.fontSize": 9, "mcp": {{"servers": {{{ENTRY}}}}}}}',
        f'```json\r\n{{ // ours\r\n"mcpServers": {{ /* "one" */ {ENTRY}, }}, }}\r\n```',
        '{"$schema": "x", "mcp": {"s": {"type": "local", "command": ["npx", "a//b", ",]"]}}}',
    ],
)
def test_the_forms_that_people_publish(text):
    assert parse_servers(text) == {"s": {"command": "npx", "args": ["a//b", ",]"], "env": {}, "timeout": 120}}


def test_placeholders_are_stored_and_then_filled_in_and_hidden(monkeypatch):
    monkeypatch.setenv("DESK_KEY", "first-key")
    entry = {"command": "${DESK_PROGRAM:-desk}", "args": ["-k", "${DESK_KEY}", "${env:DESK_KEY}/${OWN}"]}
    stored = parse_servers(document(s=entry | {"env": {"OWN": "x"}}))["s"]
    assert "first-key" not in str(stored)
    monkeypatch.setenv("DESK_KEY", "second-key")
    server = ready_to_start(stored)
    assert [server["command"], *server["args"]] == ["desk", "-k", "second-key", "second-key/x"]
    assert redact("bad second-key", server) == "bad ***"
    monkeypatch.delenv("DESK_KEY")
    with pytest.raises(ValueError, match="DESK_KEY is not set"):
        ready_to_start(stored)


def test_a_schema_is_passed_on_as_it_is_if_it_can_be_stored():
    schema = {"anyOf": [{"properties": {"a": {"maximum": 10**30}}}, {"properties": {"b": {}}}]}
    (tool,) = describe("s", [Tool(name="t", input_schema=schema)])
    assert tool["spec"]["parameters"] == {
        "anyOf": [{"properties": {"a": {"maximum": 1e30}}}, schema["anyOf"][1]]
    }


@seeded
@given(
    st.dictionaries(st.sampled_from(["inputSchema", "description", "annotations", "title", "icons"]), values)
)
def test_any_tool_is_made_valid_or_named(more):
    usable, problems = usable_tools([{"name": "t"} | more, None])
    assert len(describe("s", list(map(Tool.model_validate, usable)))) + len(problems) == 2


@pytest.mark.parametrize(
    ("texts", "data", "shown"),
    [
        ([], None, "(no output)"),
        ([], {"n": 1}, '{"n":1}'),
        (["Found 1."], {"n": 1}, 'Found 1.\n{"n":1}'),
        (['{"n": 1}'], {"n": 1}, '{"n": 1}'),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
    ],
)
def test_structured_content_is_shown_once(texts, data, shown):
    content = [TextContent(type="text", text=text) for text in texts]
    assert answer_of(CallToolResult(content=content, structured_content=data)).text == shown
