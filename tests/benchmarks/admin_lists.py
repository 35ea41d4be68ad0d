"""How long the admin's pages take with 100,000 executions.

pytest -s tests/benchmarks/admin_lists.py [--postgres]
"""

import gc
import statistics
import time

import psutil
from django.contrib.auth.models import User
from django.db import connection

from sessions_app.models import Session
from subagents_app.models import SubagentExecution
from tests.admin.rows import family

USERS, CHILDREN, COPIES, RUNNING, REPEATS = 10, 100, 100, 1000, 3
EXECUTIONS, SESSIONS = "/admin/subagents_app/subagentexecution/", "/admin/sessions_app/session/"
EXECUTION_QUERIES = (
    *("", "p=4000", "o=-6", "status__exact=RUNNING", "status__exact=COMPLETED", "status__exact=FAILED"),
    *("attention=undelivered", "attention=silent", "attention=recovered", "user=user3"),
    *("q=module", "q=module+424", "q=4242", "q=absent", "q=review&status__exact=COMPLETED&user=user3"),
)
SESSION_QUERIES = ("", "o=-5", "phase__exact=RUNNING", "work=parked", "work=failed", "q=module", "q=4242")


def multiply(model, shifted):
    """Copy every row until there are COPIES of it. The ORM would take far longer than the measuring."""
    names = [field.column for field in model._meta.concrete_fields]
    columns = [connection.ops.quote_name(name) for name in names]
    values = [
        f"{name} + n * 10000" if name in shifted else each for name, each in zip(names, columns, strict=True)
    ]
    copies = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(1, COPIES))
    table = model._meta.db_table
    connection.cursor().execute(
        f"INSERT INTO {table} ({', '.join(columns)}) "
        f"SELECT {', '.join(values)} FROM {table}, ({copies}) AS copies ORDER BY 1"
    )


def timed(client, url):
    """Milliseconds on the clock, and on a core. Only the second means much on a busy machine."""
    backends = []
    if connection.vendor == "postgresql":  # its parallel helpers are counted once the server has reaped them
        backend = psutil.Process(connection.connection.info.backend_pid)
        backends = [backend, backend.parent()]

    def now():
        return time.perf_counter(), time.process_time() + sum(sum(each.cpu_times()[:4]) for each in backends)

    before = now()
    assert client.get(url).status_code == 200
    return [(end - start) * 1000 for start, end in zip(before, now(), strict=True)]


def test_admin_lists(transactional_db, admin_client):
    for n in range(USERS):
        family(User.objects.create(username=f"user{n}"), CHILDREN, n * CHILDREN)
    multiply(Session, {"id", "parent_id"})
    multiply(SubagentExecution, {"id", "parent_id", "child_id"})
    newest = SubagentExecution.objects.filter(pk__gt=SubagentExecution.objects.latest("pk").pk - RUNNING)
    newest.update(status="RUNNING", delivery_status="PENDING", ended_at=None, result="")
    Session.objects.filter(tasks__in=newest).update(phase="RUNNING", worker="worker-1")
    if connection.vendor == "postgresql":  # as autovacuum would have by now
        connection.cursor().execute("VACUUM ANALYZE")

    admin_client.get("/admin/")
    gc.freeze()  # as the web process does once it has loaded
    urls = ["/admin/", *(f"{EXECUTIONS}?{query}" for query in EXECUTION_QUERIES)]
    urls += [f"{SESSIONS}?{query}" for query in SESSION_QUERIES]
    print(
        f"\n{connection.vendor}, {SubagentExecution.objects.count():,} executions: median ms, clock and CPU"
    )
    for url in urls:
        times = [timed(admin_client, url) for _ in range(REPEATS)]
        print(*(f"{statistics.median(each):6.0f}" for each in zip(*times, strict=True)), "", url)
