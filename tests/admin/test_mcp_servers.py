"""MCP servers in the admin: what is stored, what is shown, and the test of a connection."""

import json
import sys
from pathlib import Path

import pytest
from django.contrib.admin.models import LogEntry
from django.utils.html import escape

from sessions_app.admin import mcp_servers
from sessions_app.models import McpConfig
from sessions_app.resources.mcp_servers import enabled_servers

SERVERS = "sessions_app/mcpconfig/"
KEY = "sk-never-to-be-seen"
TRACKER = {"url": f"https://tracker.example/{KEY}", "headers": {"Authorization": f"Bearer {KEY}"}}
TIME = {"command": "/usr/bin/uvx", "args": ["--key", KEY], "env": {"KEY": KEY}}
SAMPLE = Path(__file__).parents[1] / "mcp_client/sample_server.py"


@pytest.fixture
def unconnected(monkeypatch):
    """Saving tests no server, for those that are only examples."""
    monkeypatch.setattr(mcp_servers, "check_servers", lambda configs: None)


def pasted(**servers):
    return json.dumps({"mcpServers": servers})


def all_that_is_shown(operator, row):
    pages = [SERVERS, *(f"{SERVERS}{row.pk}/{page}/" for page in ("change", "history", "delete"))]
    return "".join(operator.get(page).text for page in pages) + str(list(LogEntry.objects.values()))


def stored(name):
    return {
        key: value for key, value in enabled_servers()[0][name].items() if key not in ("timeout", "filled_in")
    }


def test_a_broken_server_is_shown_as_such_until_a_test_finds_its_tools(operator, tmp_path):
    script = tmp_path / "start.sh"
    script.write_text("exit 3")
    answer = operator.post(
        f"{SERVERS}add/", servers=pasted(s={"command": "sh", "args": [str(script)], "env": {"K": KEY}})
    )
    assert "FAILED" in answer.text and "status 3" in answer.text and "icon-yes" not in answer.text
    script.write_text(f"exec {sys.executable} {SAMPLE}")
    row = McpConfig.objects.get()
    answer = operator.act(SERVERS, "test", row, from_row=1)
    assert "mcp__s__echo" in answer.text and "Test the connection" in answer.text
    assert "LIVE 7 tools" in operator.read(SERVERS)
    assert KEY not in all_that_is_shown(operator, row)


def test_a_server_under_another_secret_key_is_named(operator, unconnected, settings):
    operator.post(f"{SERVERS}add/", servers=pasted(time=TIME))
    settings.SECRET_KEY = "another" * 8
    operator.client.force_login(operator.user)
    assert "UNREADABLE" in operator.read(SERVERS)
    assert "another secret key" in enabled_servers()[1][0]


def test_pasted_servers_are_stored_one_by_one_and_never_shown(operator, unconnected):
    answer = operator.post(f"{SERVERS}add/", servers="\ufeff" + pasted(time=TIME, tracker=TRACKER))
    assert "stdio: uvx" in answer.text
    assert "HTTP: tracker.example" in answer.text
    assert (stored("time"), stored("tracker")) == (TIME, TRACKER)
    for row in McpConfig.objects.all():
        assert KEY not in all_that_is_shown(operator, row) + row.sealed


def test_a_server_is_switched_off_and_replaced(operator, unconnected):
    operator.post(f"{SERVERS}add/", servers=pasted(time=TIME))
    page = f"{SERVERS}{McpConfig.objects.get().pk}/change/"
    assert "OFF" in operator.post(page).text
    assert enabled_servers() == ({}, [])
    assert KEY in McpConfig.objects.get().secret
    assert "and no other" in operator.post(page, servers=pasted(other=TIME)).text
    operator.post(page, enabled="on", servers=pasted(time=TRACKER))
    assert stored("time") == TRACKER
    operator.post(f"{SERVERS}add/", servers=pasted(time=TIME), replace="on")
    assert stored("time") == TIME


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (pasted(new=TRACKER)[:-1], "Not valid JSON at line 1"),
        ("{}", "at least one enabled server"),
        (pasted(new=TRACKER, time=TRACKER), "already a server"),
        (pasted(TIME=TRACKER), "would have the same names"),
    ],
)
def test_bad_servers_are_refused_whole_and_the_paste_is_kept(operator, unconnected, text, why):
    operator.post(f"{SERVERS}add/", servers=pasted(time=TIME))
    answer = operator.post(f"{SERVERS}add/", servers=text)
    assert why in answer.text and escape(text) in answer.text
    assert "no-store" in answer["Cache-Control"]
    assert (list(enabled_servers()[0]), stored("time")) == (["time"], TIME)
