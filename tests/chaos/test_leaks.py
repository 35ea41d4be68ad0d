"""What the leak run has found, and its own verdict."""

import tracemalloc
from itertools import combinations, islice

from sessions_app.models import Session
from sessions_app.store import rows
from tests.chaos import leaks


def test_ever_new_mixes_of_changed_columns_take_no_more_memory(db):
    sessions = rows.table(Session)
    mixes = combinations(sessions.columns[1:], 10)

    def memory_after_more_updates():
        for changed in islice(mixes, 500):
            sessions.update([], changed)
        own = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, rows.__file__)])
        return sum(trace.size for trace in own.traces)

    tracemalloc.start()
    try:
        first, second = memory_after_more_updates(), memory_after_more_updates()
    finally:
        tracemalloc.stop()
    assert second < 1.2 * first


def test_steady_growth_is_told_from_warming_up_and_noise():
    memory = {"leaking": range(80, 100, 2), "warming": [50, 70, *[80] * 8], "noisy": [*[80] * 9, 95]}
    samples = [{(name, "MiB"): sizes[wave] for name, sizes in memory.items()} for wave in range(leaks.WAVES)]
    assert leaks.growing(samples) == [("leaking", "MiB")]
