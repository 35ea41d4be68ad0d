"""The admin says what a session really waits for."""

from datetime import timedelta

from django.utils import timezone

from sessions_app.models import Mode, Phase, Session, Worker

SESSIONS = "sessions_app/session/"


def test_a_lost_workers_sessions_are_not_held(operator, bo):
    Worker.objects.create(name="far", machine="elsewhere", pid=1)
    session = Session.objects.create(user=bo, phase=Phase.RUNNING, worker="far")
    assert "Running 1 held" in operator.read("") and "waits for" not in operator.read(SESSIONS)

    Worker.objects.update(beat_at=timezone.now() - timedelta(minutes=1))
    assert "Running 0 held" in operator.read("") and "Queued 1" in operator.read("")
    assert [operator.listed(f"{SESSIONS}?work={work}") for work in ("running", "queued")] == [
        [],
        [session.pk],
    ]
    assert "waits for a worker, as its own is lost" in operator.read(SESSIONS)


def test_a_local_session_in_mid_command_does_not_wait_for_a_worker(operator, bo):
    Session.objects.create(user=bo, phase=Phase.RUNNING, execution_mode=Mode.LOCAL)
    assert "waits for a call on its user" in operator.read(SESSIONS)
    Session.objects.update(ready_at=timezone.now())
    assert "waits for a worker" in operator.read(SESSIONS)
