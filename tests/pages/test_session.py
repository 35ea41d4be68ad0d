import html
import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sessions_app.models import Approval, Event, FileChange, Message, Session
from sessions_app.pages.markdown import LONGEST

from .rows import add, big_session, round_of

VIEWS = ("", "changes/", "timeline/")


def ask(session, **fields):
    asked = {"tool": "shell", "arguments": {"command": "ls"}, "root_id": session.root_id} | fields
    return Approval.objects.create(session=session, **asked)


def update(client, session, **shown):
    return client.post(session.get_absolute_url(), shown, "application/json")


def message_ids(client, page):
    """Those on the page, and behind each "Show earlier messages"."""
    gap = re.search(r'gap" data-more="(.*?)"', page)
    earlier = message_ids(client, client.get(html.unescape(gap[1])).text) if gap else []
    return earlier + [int(pk) for pk in re.findall(r'id="message-(\d+)"', page)]


def test_queries_and_size_do_not_grow_with_the_session(client, bo):
    def costs(main):
        ask(main.children.first())
        child = main.children.last().get_absolute_url()
        for url in (child, *(main.get_absolute_url() + view for view in VIEWS), "/sidebar/"):
            with CaptureQueriesContext(connection) as queries:
                assert len(client.get(url).content) < 150_000
            yield len(queries)

    small, large = big_session(bo, 3, 2, running=1), big_session(bo, 300, 200, running=100)
    assert all(many <= few for few, many in zip(costs(small), costs(large), strict=True))


def test_nothing_of_a_session_is_shown_to_anyone_else(client, bo):
    main = big_session(bo, 1, 1)
    reply = f"messages/{main.messages.filter(role='ASSISTANT').first().pk}/"
    parts = (
        *VIEWS,
        "earlier/",
        "diffs/",
        "settings/",
        "news/",
        *(reply + part for part in ("", "reasoning/", "steps/", "steps/0/")),
    )
    urls = [main.get_absolute_url() + part for part in parts]
    urls += [f"/diffs/{FileChange.objects.get().pk}/", f"/previews/{ask(main).pk}/"]
    other, admin = Client(), User.objects.create_superuser("ada")
    other.force_login(admin)
    for url in urls:
        assert [each.get(url).status_code for each in (client, other, Client())] == [200, 404, 302], url
    own = Session.objects.create(user=admin)
    assert other.get(own.get_absolute_url() + reply).status_code == 404
    assert main.title not in other.get("/sidebar/").text


def test_what_a_page_has_and_an_update_add_up_to_the_whole_history(client, bo):
    main = big_session(bo, 50, 60)
    shown = list(main.messages.shown().exclude(role="TOOL").values_list("seq", "id"))
    add(main, Message(role="TOOL"))
    Message.objects.create(session=main, role="USER", content="A notice for the model alone")

    @settings(max_examples=12, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.integers(0, main.seq))
    def check(after):
        added = message_ids(client, update(client, main, after=after).text)
        assert added == [pk for seq, pk in shown if seq > after]

    check()


def test_an_update_brings_only_the_steps_that_have_moved_on(client, bo):
    main = big_session(bo, 3, 0, running=2)
    reply = main.messages.get(seq=2).pk
    steps = [[reply, index, "RUNNING"] for index in (0, 1, 2, 99)]
    page = update(client, main, after=main.seq, steps=steps).text
    assert re.findall(r'id="step-\d+-(\d+)"', page) == ["2"]


def test_calls_that_share_an_id_keep_their_own_results(client, session):
    first, second = (list(round_of(n, "", ("shell", {"command": "ls"}))) for n in (1, 2))
    second[1].content, second[1].metadata = '{"error": "Denied"}', {"tool": "shell", "failed": True}
    add(session, *first, *second)
    bodies = [client.get(f"/sessions/{session.pk}/messages/{r[0].pk}/steps/0/").text for r in (first, second)]
    assert ["Denied" in body for body in bodies] == [False, True]
    assert client.get(session.get_absolute_url()).text.count("badge failed") == 1


@pytest.mark.parametrize("tool", ["edit_file", "wait_subagents", "unknown"])
@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "{",
        "[1]",
        '{"path": {"a": [1]}, "old_string": 1, "new_string": null}',
        '{"path":' + "[" * 500 + "]" * 500 + "}",
    ],
    ids=range(5),
)
def test_any_arguments_can_be_shown(client, session, tool, arguments):
    reply, _ = add(session, *round_of(1, "", (tool, arguments)))
    assert f"step-{reply.pk}-0" in client.get(session.get_absolute_url()).text
    assert "untested" in client.get(f"/sessions/{session.pk}/messages/{reply.pk}/steps/0/").text


@pytest.mark.parametrize("role", ["USER", "ASSISTANT"])
def test_a_huge_message_is_cut_and_links_to_all_of_it(client, session, role):
    add(session, Message(role=role, content=(text := "<b> " * 500_000)))
    page = client.get(session.get_absolute_url()).text
    assert len(page) < 4 * LONGEST
    whole = client.get(re.search(r'href="([^"]+)" target="_blank">Open all', page)[1])
    assert (whole.text, whole["Content-Type"]) == (text, "text/plain; charset=utf-8")


def test_code_that_the_output_limit_cut_goes_on_as_code(client, session):
    parts = [
        ("```python\na = 1\n", {"truncated": True}),
        ("# b\n", {"truncated": True, "continues": True}),
        ("# c\n```\nThe **end**.", {"continues": True}),
    ]
    add(
        session,
        *(
            Message(role="ASSISTANT", round=n, position=n, content=t, metadata=m)
            for n, (t, m) in enumerate(parts, 1)
        ),
    )
    page = update(client, session, after=2).text
    assert '<span class="c1"># c</span>' in page and "<strong>end</strong>" in page


def test_a_compaction_is_marked_where_it_happened(client, session):
    add(session, Message(role="USER", content="Before"))
    session.seq = session.history_start = 2
    Event.objects.create(session=session, seq=2, type="history_compacted", data={})
    add(session, Message(role="USER", content="After"))
    assert re.search("Before.*summarised.*After", client.get(session.get_absolute_url()).text, re.DOTALL)


def test_a_member_can_only_deny_what_needs_an_admin(client, session):
    ask(session, needs_admin=True)
    page = client.get(session.get_absolute_url()).text
    assert "Only an admin" in page and ">Deny<" in page and ">Approve<" not in page
    ask(Session.objects.create(user=session.user, parent=session, type="SIDE_TASK"))
    page = client.get(session.get_absolute_url()).text
    assert ">Approve<" in page and "1 more request" in page


def test_an_uncertain_author_is_marked(client, bo):
    main = big_session(bo, 1, 0)
    FileChange.objects.update(uncertain=True)
    assert "Author uncertain" in client.get(f"/sessions/{main.pk}/changes/").text
    assert "may have made this change" in client.get(f"/sessions/{main.pk}/diffs/?path=src/0.py").text


def test_tokens_come_with_cached_tokens_and_money(client, session):
    session.total_prompt_tokens, session.total_cached_tokens, session.total_cost = 1_200_000, 45_678, 3.456
    session.save()
    assert "1.20M tokens · 45.7k cached · $3.46" in client.get(session.get_absolute_url()).text


def test_the_timeline_leaves_out_the_night_between_two_runs(client, session):
    def at(seconds, role):
        return Message(role=role, created_at=session.created_at + timedelta(seconds=seconds))

    def status(phase):
        session.seq += 1
        Event.objects.create(session=session, seq=session.seq, type="session_status", data={"phase": phase})

    add(session, at(0, "USER"))
    status("RUNNING")
    add(session, at(30, "USER"), at(60, "ASSISTANT"))
    status("COMPLETED")
    session.active_at = session.created_at + timedelta(seconds=50_020)
    add(session, at(50_000, "USER"))
    status("RUNNING")
    page = client.get(f"/sessions/{session.pk}/timeline/").text
    assert 'width="100.00%"' in page and '"clock">1:20<' in page and "Pauses" in page


@pytest.mark.parametrize("odd", ["-1", "x", "9" * 5000, "²", "\0"], ids=range(5))
def test_odd_numbers_and_searches_are_harmless(client, session, odd):
    query = dict.fromkeys(["page", "after", "before", "from", "limit", "current", "q", "path"], odd)
    for url in ("/sidebar/", *(f"/sessions/{session.pk}/{part}" for part in (*VIEWS, "earlier/", "diffs/"))):
        assert client.get(url, query).status_code == 200
    assert update(client, session, after=odd).status_code == 422
    assert client.get(f"/sessions/{'9' * 30}/").status_code == 404
