from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session as BrowserSession
from django.utils import timezone

from config.command_line import retention
from sessions_app.models import Briefing, Session, SignInLink
from tests.support.scripts import call, held, lead, script, spawn


def ago(days):
    return timezone.now() - timedelta(days=days)


@pytest.mark.django_db(transaction=True)
def test_only_what_is_old_and_at_rest_goes(admin_user, tmp_path):
    def session(title, phase, days, **fields):
        Briefing.objects.create(digest=title, tools=[], facts={})
        fields |= {"title": title, "briefing": title, "phase": phase, "active_at": ago(days)}
        return Session.objects.create(user=admin_user, workspace=str(tmp_path), **fields)

    session("its child", "COMPLETED", 40, type="SUBAGENT", parent=session("old", "FAILED", 31))
    session("recent", "COMPLETED", 29)
    session("parked", "WAITING_SUBAGENTS", 90)
    session(
        "running aside", "RUNNING", 90, type="SIDE_TASK", parent=session("beside running", "COMPLETED", 90)
    )
    session(
        "recent aside", "COMPLETED", 1, type="SIDE_TASK", parent=session("beside recent", "COMPLETED", 90)
    )
    for name, days in (("expired", 1), ("valid", -1)):
        SignInLink.objects.create(user=admin_user, digest=name, expires_at=ago(days))
        BrowserSession.objects.create(session_key=name, expire_date=ago(days))

    assert retention.delete_stale_sessions(30) == 1
    retention.delete_leftovers()

    kept = {"recent", "parked", "running aside", "beside running", "recent aside", "beside recent"}
    assert set(Session.objects.values_list("title", flat=True)) == kept
    assert set(Briefing.objects.values_list("digest", flat=True)) == kept
    assert (SignInLink.objects.get().digest, BrowserSession.objects.get().pk) == ("valid", "valid")
    assert tmp_path.exists()


async def test_prune_removes_managed_folders_and_spares_running_work(alone, model):
    gates, server = held(model), alone.server
    script(model, "writer", call("write_file", path="a.txt", content="a"))
    lead(model, spawn("held:a"))
    await server.start()
    ended, parked = await alone.start("[[writer]]", workspace=None), await alone.start("[[lead]]")
    await alone.answer(ended)
    await alone.parked(parked)
    assert (await server.command("prune", "--days", "0", "--dry-run")).stdout.endswith("deleted: 1\n")
    assert len(list(server.home.glob("workspaces/*"))) == 1
    assert (await server.command("prune", "--days", "0")).stdout == "Sessions deleted: 1\n"
    assert await alone.status("GET", f"/sessions/{ended}") == 404
    assert list(server.home.glob("workspaces/*")) == []
    gates["a"].set()
    assert await alone.answer(parked) == "seen 1"
