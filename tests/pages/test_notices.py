"""What a session's page offers and warns of, and in which language."""

import html
import re
import shlex
from datetime import timedelta
from pathlib import Path

import pytest

from sessions_app.models import Event, Message, ModelConfig, Session
from sessions_app.pages.markdown import render
from sessions_app.runner.served_folder import ServedFolder

from .rows import add, big_session


def page_of(client, session, view="", **headers):
    return client.get(f"/sessions/{session.pk}/{view}", headers=headers).text


def test_a_deleted_model_is_replaced_before_a_run_fails_on_it(client, session):
    ModelConfig.objects.create(alias="kept", provider="openai", name="kept", base_url="http://127.0.0.1:1/v1")
    Session.objects.update(model="deleted")
    assert "The model deleted is no longer set up." in page_of(client, session)
    url = f"/sessions/{session.pk}/switch-model/"
    assert client.post(url, {"model": "openai:costly"}).status_code == 403
    assert client.post(url, {"model": "kept"}).status_code == 204
    assert "no longer set up" not in page_of(client, session)


def test_only_a_finished_read_only_session_is_carried_out(client, session):
    url = f"/sessions/{session.pk}/carry-out/"
    assert client.post(url).status_code == 409
    Session.objects.update(permission_level="READ_ONLY")
    assert [client.post(url).status_code for _ in range(2)] == [204, 409]
    assert [message.content for message in session.messages.all()] == ["Carry out the plan."]


def test_deletion_names_what_goes_and_is_not_offered_on_a_subagents_tab(client, bo):
    main = big_session(bo, children=1, rounds=0)
    assert f"Delete “{main.title}”" in page_of(client, main)
    assert 'data-send="delete"' not in page_of(client, main.children.get())


@pytest.mark.parametrize("path", [".", "project", "work/project", "~/project", "/srv/my project"])
def test_the_command_that_is_shown_serves_the_session(client, session, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Session.objects.update(execution_mode="LOCAL", phase="RUNNING", waiting_for="runner", workspace=path)
    command = html.unescape(re.search("<code>(retinue connect .*?)</code>", page_of(client, session))[1])
    top = Path(shlex.split(command)[-1]).expanduser().resolve()
    assert ServedFolder(str(top), tmp_path / "home", False).folder_for(path)


def test_the_timeline_leaves_out_the_wait_before_a_retry(client, session):
    for seconds, phase in [(0, "RUNNING"), (5, "FAILED"), (665, "RUNNING"), (672, "COMPLETED")]:
        session.seq, session.active_at = session.seq + 1, session.created_at + timedelta(seconds=seconds)
        status = {"phase": phase, "at": session.active_at.isoformat()}
        Event.objects.create(session=session, seq=session.seq, type="session_status", data=status)
    session.save()
    assert '"clock">0:12<' in page_of(client, session, "timeline/")


def test_errors_and_warnings_follow_the_readers_language(client, session):
    error = "The token budget of 50 is used up (110 tokens). Retry with a larger one."
    warning = "AGENTS.md: skipped: it is not a regular file"
    Session.objects.update(phase="FAILED", error=error, warnings=[warning])
    assert error in page_of(client, session)
    chinese = page_of(client, session, accept_language="zh-CN")
    assert "预算 50 已用完" in chinese and "不是普通文件" in chinese
    url, empty = f"/api/v1/sessions/{session.pk}/messages", {"content": " "}
    refusal = client.post(url, empty, "application/json", headers={"Accept-Language": "zh-CN"})
    assert refusal.json() == {"detail": "消息为空。"}
    assert client.post(url, empty, "application/json").json() == {"detail": "The message is empty."}


def test_an_update_repeats_what_followed_a_queued_message(client, session):
    late, reply = (
        Message(role="USER", content="Late", position=2),
        Message(role="ASSISTANT", content="Early", position=1),
    )
    add(session, Message(role="USER", content="First", position=0), late, reply)
    shown = {"after": reply.seq, "first_queued": late.seq}
    update = client.post(f"/sessions/{session.pk}/", shown, "application/json").text
    assert re.findall("First|Early|Late", update) == ["Early", "Late"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("**注意：**请先备份", "<strong>注意：</strong>请先备份"),
        ("这是**“重点”**内容", "这是<strong>“重点”</strong>内容"),
        ("用**`git`**提交", "用<strong><code>git</code></strong>提交"),
        ("*すごい。*そして~~旧。~~新", "<em>すごい。</em>そして<s>旧。</s>新"),
        ("三 * 四 * 五", "三 * 四 * 五"),
        ("**Note:**back up", "**Note:**back up"),
    ],
)
def test_emphasis_needs_no_space_beside_chinese_or_japanese(text, shown):
    assert render(text) == f"<p>{shown}</p>\n"
