"""Executions, sessions, approvals, workers and the dashboard."""

from datetime import timedelta
from pathlib import Path

import pytest
from django.contrib import admin
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from sessions_app.actions import approvals, requests
from sessions_app.actions.accounts import issue_token
from sessions_app.models import Approval, DailyUsage, McpConfig, Message, ModelConfig, Rewind, Session, Worker
from sessions_app.store.outbox import queue
from sessions_app.store.tx import changing
from subagents_app.models import SubagentExecution
from tests.admin.rows import family

EXECUTIONS, SESSIONS = "subagents_app/subagentexecution/", "sessions_app/session/"
APPROVALS, WORKERS, QUEUES = "sessions_app/approval/", "sessions_app/worker/", "django_rq/dashboard/"
HOSTILE = "<script>alert(1)</script>"


def change(row, **fields):
    type(row).objects.filter(pk=row.pk).update(**fields)
    row.refresh_from_db()
    return row


def set_running(execution, **child):
    change(execution.child, phase="RUNNING", **child)
    change(execution.parent, phase="WAITING_SUBAGENTS", waiting_for="subagents", running_children=1)
    return change(execution, status="RUNNING", delivery_status="PENDING", ended_at=None, result="")


def ask(session, command="make", needs_admin=True):
    with changing(session) as (tx, session):
        session.phase, session.open_calls = "WAITING_APPROVAL", {"call": {"position": 0, "tool": "shell"}}
        needs = approvals.Needs(approvals.ApprovalReason.NO_SANDBOX, None, [])
        approvals.request(tx, session, "call", needs, {"command": command}, "")
    return change(Approval.objects.latest("pk"), needs_admin=needs_admin)


@pytest.fixture
def executions(bo):
    return list(family(bo, 3).executions.order_by("id"))


def test_only_admins_get_in(operator, bo):
    assert admin.site.check(None) == []
    member = Client()
    member.force_login(bo)
    for model in [None, *admin.site._registry]:
        path = f"{model._meta.app_label}/{model._meta.model_name}/" if model else ""
        assert f'href="/admin/{path}"' in operator.get(path).text
        assert member.get(f"/admin/{path}").status_code == 302


@pytest.mark.parametrize(
    "path",
    [
        *(f"{EXECUTIONS}?{query}" for query in ("q=%00", "user=%00", "o=99", "q=module&p=99", "attention=x")),
        *(f"{SESSIONS}{rest}" for rest in ("x/change/", f"{10**30}/change/", "?parent__id__exact=x")),
        *(f"{SESSIONS}?{query}" for query in ("worker=%00", f"pk__in={10**30}", "phase__exact=%00")),
        *(f"{WORKERS}%00/change/", "sessions_app/", "django_rq/", "password_change/"),
    ],
)
def test_odd_addresses_are_no_server_error(operator, executions, path):
    assert operator.client.get(f"/admin/{path}", follow=True).status_code in (200, 400, 404)


def test_a_running_execution_shows_its_progress(operator, executions):
    then = timezone.now() - timedelta(hours=2)
    running = set_running(executions[0], worker="w1", recoveries=2, active_at=then)
    counts = {"total_prompt_tokens": 1200, "total_completion_tokens": 30, "total_cached_tokens": 1000}
    change(running, total_rounds=4, total_tool_calls=7, total_cost=None, **counts)
    for page in (f"{EXECUTIONS}?q={running.pk}", f"{EXECUTIONS}{running.pk}/change/"):
        text = operator.read(page)
        for part in (
            "4 rounds 7 tool calls",
            "1,200 in, 30 out 1,000 cached, cost unknown",
            "active 2h 0m ago",
        ):
            assert part in text
        assert "w1 recoveries: 2" in text
        for session in (running.parent_id, running.child_id):
            assert f"/admin/{SESSIONS}{session}/change/" in operator.get(page).text
    assert "WAITING_SUBAGENTS waits for 1 subagent" in operator.read(SESSIONS)


def test_finished_work_has_no_timer_and_no_worker(operator, executions):
    change(executions[0].child, worker="busy-with-a-followup")
    page = f"{EXECUTIONS}{executions[0].pk}/change/"
    text = operator.read(page)
    assert "1m 35s" in text
    assert " ago" not in text + operator.read(SESSIONS)
    assert "busy-with" not in text
    assert "data-live" not in operator.get(page).text


def test_filters_and_search(operator, executions):
    stuck, quiet, busy = executions
    long_ago = timezone.now() - timedelta(minutes=6)
    change(stuck, delivery_status="PENDING")
    change(stuck.child, active_at=long_ago)
    set_running(quiet, active_at=long_ago)
    change(set_running(busy, recoveries=1), title="Fix 100% of bugs")
    other = family(operator.user, 1, first=7000).executions.get()
    change(other, title="Other")
    expected = {
        "attention=undelivered": [stuck],
        "attention=silent": [quiet],
        "attention=recovered": [busy],
        "status__exact=RUNNING": [busy, quiet],
        "user=ada": [other],
        "q=BUGS+fix": [busy],
        "q=%25": [busy],
        f"q=%23{other.child_id}": [other],
        f"q={'9' * 30}": [],
        "q=module&status__exact=RUNNING": [quiet],
    }
    for query, rows in expected.items():
        assert operator.listed(f"{EXECUTIONS}?{query}") == [row.pk for row in rows], query


def test_a_filtered_list_is_counted_sorted_and_paged(operator, bo):
    ids = list(family(bo, 110).executions.order_by("id").values_list("id", flat=True))
    page = operator.get(f"{EXECUTIONS}?q=module&o=1&p=2").context["cl"]
    assert page.result_count == 110
    assert [row.pk for row in page.result_list] == ids[25:50]


def test_the_whole_list_does_not_count_rewound_tasks(operator, bo):
    parent = family(bo, 3)
    rewind = Rewind.objects.create(session=parent, seq=1)
    change(parent.executions.first(), rewound_by=rewind.pk)
    listed = operator.get(EXECUTIONS).context["cl"]
    assert listed.result_count == len(listed.result_list) == 2


def test_query_counts_do_not_grow_with_rows(operator, bo, django_user_model):
    first = family(bo, 1)

    def add(n):
        user = django_user_model.objects.create(username=f"user{n}")
        parent = family(user, 2)
        change(set_running(parent.executions.first(), worker=f"w{n}").parent, phase="FAILED")
        ask(family(user, 0))
        issue_token(user)
        Worker.objects.create(name=f"w{n}", machine="elsewhere", pid=n)
        ModelConfig.objects.create(alias=f"m{n}", provider="openai", name="m")
        McpConfig.objects.create(name=f"s{n}", secret='{"command": "x"}')
        DailyUsage.objects.create(user=user, day=timezone.now().date(), model=f"m{n}")
        Message.objects.create(session=first, seq=n + 1, role="USER", content="Hello")

    def counts():
        pages = [f"{model._meta.app_label}/{model._meta.model_name}/" for model in admin.site._registry]
        counted = {}
        for page in ["", f"{EXECUTIONS}?q=module", f"{SESSIONS}{first.pk}/change/", *pages]:
            with CaptureQueriesContext(connection) as queries:
                operator.get(page)
            counted[page] = len(queries)
        return counted

    add(0)
    operator.get("")  # the first request registers the admin's pages
    few = counts()
    for n in range(1, 6):
        add(n)
    assert counts() == few


def test_messages_are_text_and_paged(operator, bo):
    session = change(family(bo, 0), title=HOSTILE, error=HOSTILE, phase="FAILED")
    Message.objects.bulk_create(
        Message(session=session, seq=n, role="USER", content=f"m{n}.") for n in range(50)
    )
    calls = [{"id": "a", "name": "shell", "arguments": HOSTILE}]
    Message.objects.create(
        session=session, seq=50, role="ASSISTANT", content=HOSTILE.ljust(50_007), tool_calls=calls
    )
    page = f"{SESSIONS}{session.pk}/change/"
    assert "shell &lt;script&gt;" in operator.get(page).text
    assert "And 7 more characters" in operator.read(page)
    assert "m49." in operator.read(f"{page}?page=1")
    for path in (page, SESSIONS, "", f"{SESSIONS}{session.pk}/delete/"):
        assert HOSTILE not in operator.get(path).text


def test_no_form_changes_work(operator, executions):
    for path, row in ((EXECUTIONS, executions[0]), (SESSIONS, executions[0].child)):
        assert operator.post(f"{path}{row.pk}/change/", phase="RUNNING", status="RUNNING").status_code == 403
        assert operator.post(f"{path}add/").status_code == 403
        assert operator.post(f"{path}{row.pk}/delete/", post="yes").status_code == 403
    operator.post(SESSIONS, action="delete_selected", _selected_action=executions[0].child_id, post="yes")
    assert SubagentExecution.objects.count() == 3


def test_cancelling_an_execution_tells_its_parent(operator, executions):
    running = set_running(executions[0])
    answer = operator.act(EXECUTIONS, "cancel", *executions)
    running.refresh_from_db()
    assert "Cancelled 1 execution." in answer.text
    assert (running.status, running.delivery_status) == ("CANCELLED", "DELIVERED")
    assert Session.objects.get(pk=running.parent_id).phase == "RUNNING"
    assert queue("main").count == 1


@pytest.mark.parametrize("at_the_last_moment", [False, True])
def test_cancelling_an_ended_execution_spares_its_followup(
    operator, executions, monkeypatch, at_the_last_moment
):
    old, followup = set_running(executions[0]), executions[1]
    cancel = requests.cancel

    def move_on():
        change(old, status="COMPLETED", ended_at=timezone.now())
        set_running(change(followup, child=old.child))

    if at_the_last_moment:
        monkeypatch.setattr(requests, "cancel", lambda *args, **more: (move_on(), cancel(*args, **more)))
    else:
        move_on()
    assert "Cancelled 1" not in operator.act(EXECUTIONS, "cancel", old).text
    assert Session.objects.get(pk=old.child_id).phase == "RUNNING"


def test_cancel_retry_and_delete_a_session(operator, executions):
    running = set_running(executions[0])
    parent = running.parent
    answer = operator.act(SESSIONS, "cancel", parent, from_row=1)
    assert answer.request["PATH_INFO"] == f"/admin/{SESSIONS}{parent.pk}/change/"
    assert SubagentExecution.objects.get(pk=running.pk).delivery_status == "SUPPRESSED"

    answer = operator.act(SESSIONS, "retry", parent, running.child)
    assert "Only its parent can give a subagent more work." in answer.text
    assert operator.listed(f"{SESSIONS}?work=queued") == [parent.pk]

    operator.post(f"{SESSIONS}{parent.pk}/delete/", post="yes")
    assert not Session.objects.exists()


def test_deleting_many_removes_only_workspaces_that_retinue_made(operator, tmp_path):
    ModelConfig.objects.create(alias="m", provider="openai", name="m")
    made = requests.create_session(operator.user, prompt="Go")
    named = requests.create_session(operator.user, workspace=str(tmp_path))
    side = requests.create_side_task(made, "Aside")
    operator.post(
        SESSIONS, action="delete_selected", _selected_action=[made.pk, named.pk, side.pk], post="yes"
    )
    assert not Session.objects.exists()
    assert (Path(made.workspace).exists(), tmp_path.exists()) == (False, True)


def test_approvals(operator, bo):
    yes, no = ask(family(bo, 0), "ls \u202e; rm x"), ask(family(bo, 0))
    owners = ask(family(bo, 0), needs_admin=False)
    assert operator.listed(APPROVALS) == [yes.pk, no.pk]
    assert r"command: ls \u202e; rm x" in operator.read(APPROVALS)
    assert "APPROVED" in operator.act(APPROVALS, "approve", yes, from_row=1, select_across=1).text
    operator.act(APPROVALS, "deny", no, owners)
    assert list(Approval.objects.order_by("id").values_list("state", flat=True)) == [
        "APPROVED",
        "DENIED",
        "OPEN",
    ]
    assert Session.objects.get(pk=yes.session_id).phase == "RESUMING"
    assert "already denied" in operator.act(APPROVALS, "approve", no).text
    assert operator.listed(APPROVALS) == []


def test_workers_link_to_what_they_hold(operator, executions):
    Worker.objects.create(name="a_1", machine="one boot", pid=1)
    Worker.objects.create(name="b", machine="two", pid=2, beat_at=timezone.now() - timedelta(minutes=1))
    held = set_running(executions[0], worker="a_1").child
    assert "a_1 LIVE 1 session one" in operator.read(WORKERS)
    assert "b LOST 0 sessions" in operator.read(WORKERS)
    assert f"/admin/{SESSIONS}?worker=a_1" in operator.get(f"{WORKERS}a_5F1/change/").text
    assert operator.listed(f"{SESSIONS}?worker=a_1") == [held.pk]


def test_the_dashboard_counts_work_and_money(operator, bo, executions):
    now = timezone.now()
    set_running(executions[0], worker="w", ready_at=now - timedelta(days=9))
    change(family(bo, 0), phase="RUNNING", ready_at=now - timedelta(hours=3))
    change(family(bo, 0), phase="RUNNING", ready_at=now + timedelta(hours=1), waiting_for="provider")
    change(family(bo, 0), phase="FAILED", error="Bad key.")
    change(family(bo, 0), phase="FAILED", active_at=now - timedelta(days=2))
    Worker.objects.create(name="w", machine="m", pid=1)
    for user, model, cost, age in (
        (bo, "a", 1.5, 0),
        (bo, "b", None, 0),
        (operator.user, "a", 2, 1),
        (bo, "a", 9, 14),
    ):
        day = now.date() - timedelta(days=age)
        DailyUsage.objects.create(
            user=user,
            day=day,
            model=model,
            prompt_tokens=1000,
            completion_tokens=5,
            cost=cost or 0,
            unpriced_calls=cost is None,
        )
    text = operator.read("")
    for part in (
        *("Running 1", "Parked 2 1 for provider, 1 for subagents", "Queued 1", "Queue latency 3h 0m"),
        *("Live workers 1", "Failures 1", "Bad key.", "a 2,000 0 10 $3.50", "b 1,000 0 5 unknown"),
        *("bo 2,000 0 10 $1.50 + unknown", f"{now.date()} 2,000 0 10"),
    ):
        assert part in text
    assert "Redis does not answer" not in text


def test_the_admin_works_without_redis(operator, executions, services):
    running = set_running(executions[0])
    services.redis.stop()
    try:
        assert "Redis does not answer" in operator.read("")
        assert "Redis does not answer" in operator.read(QUEUES)
        assert "Cancelled 1 execution." in operator.act(EXECUTIONS, "cancel", running).text
    finally:
        services.redis.start()


def test_rq_pages_change_nothing(operator, bo):
    session = requests.send_message(family(bo, 0), "Go")
    [job] = queue("main").job_ids
    for path in (
        "0/empty",
        "0/requeue-all",
        "actions/0",
        *(f"0/{job}/{verb}" for verb in ("delete", "stop")),
    ):
        answer = operator.post(f"{QUEUES}queues/{path}/", action="delete", job_ids=job)
        assert "Cancel or retry its session instead" in answer.text
    assert queue("main").job_ids == [job]
    for page in ("queues/0/", f"queues/0/{job}/"):
        assert f"/admin/{SESSIONS}{session.pk}/change/" in operator.get(QUEUES + page).text
    assert "That job has ended" in operator.read(f"{QUEUES}queues/0/absent/")
    assert "That worker is gone" in operator.read(f"{QUEUES}workers/0/rq:worker:absent/")
    assert operator.client.get(f"/admin/{QUEUES}queues/7/").status_code == 404
