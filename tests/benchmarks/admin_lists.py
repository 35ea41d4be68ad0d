"""How long the admin's pages take with 100,000 executions.

pytest -s tests/benchmarks/admin_lists.py [--postgres]
"""

import gc
import statistics
import time

from django.contrib.auth.models import User
from django.db import connection

from sessions_app.models import Session
from subagents_app.models import SubagentExecution
from tests.admin.rows import family

FAMILIES, CHILDREN, RUNNING, REPEATS = 1000, 100, 1000, 7
EXECUTIONS, SESSIONS = "/admin/subagents_app/subagentexecution/", "/admin/sessions_app/session/"
EXECUTION_QUERIES = (
    *("", "p=4000", "o=-6", "status__exact=RUNNING", "status__exact=COMPLETED", "status__exact=FAILED"),
    *("attention=undelivered", "attention=silent", "attention=recovered", "user=user3"),
    *("q=module", "q=module+4242", "q=4242", "q=absent", "q=review&status__exact=COMPLETED&user=user3"),
)
SESSION_QUERIES = ("", "o=-5", "phase__exact=RUNNING", "work=parked", "work=failed", "q=module", "q=4242")


def test_admin_lists(transactional_db, admin_client):
    users = [User.objects.create(username=f"user{n}") for n in range(10)]
    for n in range(FAMILIES):
        family(users[n % len(users)], CHILDREN, n * CHILDREN)
    newest = SubagentExecution.objects.filter(pk__gt=SubagentExecution.objects.latest("pk").pk - RUNNING)
    newest.update(status="RUNNING", delivery_status="PENDING", ended_at=None, result="")
    Session.objects.filter(tasks__in=newest).update(phase="RUNNING", worker="worker-1")
    if connection.vendor == "postgresql":  # as autovacuum would have by now
        connection.cursor().execute("VACUUM ANALYZE")

    admin_client.get("/admin/")
    gc.freeze()  # as the web process does once it has loaded
    urls = ["/admin/", *(f"{EXECUTIONS}?{query}" for query in EXECUTION_QUERIES)]
    urls += [f"{SESSIONS}?{query}" for query in SESSION_QUERIES]
    print(f"\n{connection.vendor}, {FAMILIES * CHILDREN:,} executions: fastest, median and slowest ms")
    for url in urls:
        times = []
        for _ in range(REPEATS + 1):
            started = time.perf_counter()
            assert admin_client.get(url).status_code == 200
            times.append((time.perf_counter() - started) * 1000)
        print(*(f"{pick(times[1:]):6.0f}" for pick in (min, statistics.median, max)), "", url)
