"""Random asking, answering and stopping, below the server."""

import random

import pytest
from django.contrib.auth.models import User

from sessions_app.actions import approvals
from sessions_app.actions.approvals import Needs
from sessions_app.models import Approval, Session
from sessions_app.store.tx import changing
from sessions_app.tooling.approval import ApprovalReason
from sessions_app.tooling.grants import grant_needed
from sessions_app.workspace.tools.shell import TOOL

pytestmark = pytest.mark.django_db
COMMANDS = ["git status", "git status -s", "git push", "a; b"]


def ask(session, command, cause=ApprovalReason.HOSTS, hosts=()):
    grant = grant_needed(TOOL, TOOL.arguments(command=command), cause)
    with changing(session) as (tx, session):
        if any("approved" not in call for call in session.open_calls.values()):
            return
        session.open_calls = {(call_id := str(session.seq) + command): {"tool": "shell", "position": 0}}
        if not approvals.request(
            tx, session, call_id, Needs(cause, grant, list(hosts)), {"command": command}, ""
        ):
            session.open_calls = {}


@pytest.mark.parametrize("seed", range(8))
def test_each_waiting_call_is_behind_exactly_one_question_that_is_not_yet_allowed(seed):
    chance, user = random.Random(seed), User.objects.create(username="ada", is_staff=True)
    root = Session.objects.create(user=user, phase="RUNNING")
    family = [
        Session.objects.create(user=user, parent=root, type="SUBAGENT", phase="RUNNING") for _ in range(8)
    ]
    for _ in range(60):
        step, waiting = chance.random(), list(Approval.objects.open().order_by("id"))
        if step < 0.7 or not waiting:
            hosts = chance.sample(["a.test", "b.a.test", "*.a.test"], chance.randrange(2))
            cause = chance.choice([ApprovalReason.HOSTS, ApprovalReason.ASK_LEVEL])
            ask(chance.choice([root, *family]), chance.choice(COMMANDS), cause, hosts)
        elif step < 0.9:
            approve = chance.random() < 0.6
            approvals.decide(chance.choice(waiting), user, approve, approve and chance.random() < 0.3)
        else:
            with changing(chance.choice(waiting).session) as (tx, session):
                approvals.withdraw(tx, session)
                session.open_calls = {}

        root.refresh_from_db()
        waiting = list(Approval.objects.open())
        shown = [each.question for each in Approval.objects.questions(root)]
        assert sorted(shown) == sorted({each.question for each in waiting})
        assert {(each.session_id, each.tool_call_id) for each in waiting} == {
            (session.pk, call_id)
            for session in Session.objects.all()
            for call_id, call in session.open_calls.items()
            if "approved" not in call
        }
        for each in waiting:
            assert Needs(each.cause, each.grant_needed, each.hosts).unmet(root.allowed_hosts, root.grants)


def test_in_the_admin_a_members_call_is_denied_with_a_reason_or_allowed_for_the_session(admin_client):
    session = Session.objects.create(user=User.objects.create(username="bo"), phase="RUNNING")
    for action in ("deny", "remember"):
        ask(session, "npm ci", ApprovalReason.NETWORK)
        approval = Approval.objects.open().get()
        page = admin_client.get(f"/admin/sessions_app/approval/{approval.pk}/change/").content.decode()
        assert "commands that start with “npm ci”" in page and 'name="reason"' in page
        form = {"action": action, "_selected_action": approval.pk, "index": 0, "reason": "Use hosts"}
        admin_client.post("/admin/sessions_app/approval/", form)
        session.refresh_from_db()
        [call] = session.open_calls.values()
        assert call.get("denial") == ("Use hosts" if action == "deny" else None)
    assert session.grants == [{"kind": "command", "subject": "npm ci", "reason": "network"}]
