"""A session that kills its workers fails, and takes no other with it."""

import random
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from sessions_app.actions.claims import claim
from sessions_app.actions.worker_losses import end_lease
from sessions_app.models import Phase, Session
from sessions_app.store.tx import transact

pytestmark = pytest.mark.django_db


class Simulation:
    """One worker, which dies a second after it claims a killer. Other sessions make one long call."""

    def __init__(self, call_seconds):
        self.killers, self.losses, self.now = set(), 0, timezone.now()
        self.call = timedelta(seconds=call_seconds)

    def start(self, user, kills=False):
        user, _ = User.objects.get_or_create(username=user)
        session = Session.objects.create(user=user, phase=Phase.RUNNING, ready_at=self.now)
        if kills:
            self.killers.add(session.pk)
        return session.pk

    def lose_a_worker(self):
        """False if no killer is left."""
        killers = Session.objects.filter(pk__in=self.killers, phase__in=[Phase.RUNNING, Phase.RESUMING])
        if not killers:
            return False
        self.now = max(self.now, min(each.ready_at for each in killers)) + timedelta(seconds=1)
        finished = Session.objects.filter(ready_at__lt=self.now - self.call)
        finished.update(phase=Phase.COMPLETED, ready_at=None)
        ids = list(Session.objects.values_list("pk", flat=True))
        with transact(*ids) as tx:
            tx.now = self.now
            claim(tx, "worker", ids)
        with transact() as tx:
            tx.now = self.now
            end_lease(tx, "worker", crashed=True)
        self.losses += 1
        return True

    def failed(self):
        return set(Session.objects.filter(phase=Phase.FAILED).values_list("pk", flat=True))


@pytest.mark.parametrize(("count", "call_seconds"), [(2, 10**6), (3, 5), (12, 5), (12, 120)])
@pytest.mark.parametrize("seed", range(4))
def test_only_the_killer_fails(seed, count, call_seconds):
    choices, simulation = random.Random(seed), Simulation(call_seconds)
    for number in range(count):
        simulation.start(choices.choice("abc"), kills=number == seed % count)
    while simulation.lose_a_worker():
        assert simulation.losses < 20
    assert simulation.failed() == simulation.killers


def test_a_stream_of_new_killers_fails_nobody_else():
    simulation = Simulation(10**6)
    bystander = simulation.start("ada")
    for _ in range(25):
        simulation.start("bo", kills=True)
        simulation.lose_a_worker()
    assert bystander not in simulation.failed()
