"""What the server makes of the changes that a workspace reports."""

import time
from types import SimpleNamespace

import pytest
from asgiref.sync import sync_to_async

from sessions_app.actions.file_changes import MOST_FRAMES, forget_unmerged, record_changes, record_rows
from sessions_app.agent.change_batches import save_ahead
from sessions_app.models import Event, FileChange, Session
from sessions_app.models.changes import net_changes_of
from sessions_app.store.tx import changing

pytestmark = pytest.mark.django_db


@pytest.fixture
def family(django_user_model):
    user = django_user_model.objects.create(username="ada")
    main = Session.objects.create(user=user)
    return main, Session.objects.create(user=user, parent=main, type="SUBAGENT")


def change(path, kind="MODIFIED", lines=1, total=None):
    own = {"type": kind, "lines_added": lines, "lines_deleted": lines}
    family = total and {"type": total[0], "lines_added": total[1], "lines_deleted": total[1]}
    more = {"family": family | {"as_of": time.time_ns()}} if family else {}
    return {"author": "", "path": path, "diff": "", "uncertain": False, **own, **more}


def save(session, *changes):
    with changing(session) as (tx, session):
        record_changes(tx, session, list(changes))


def test_a_familys_counts_are_its_net_and_not_a_sum(family):
    main, child = family
    save(main, change("back", total=("MODIFIED", 1)), change("rewritten", "DELETED", total=("DELETED", 1)))
    save(child, change("back", total=("NONE", 0)), change("rewritten", "CREATED", total=("MODIFIED", 1)))
    assert net_changes_of(main) == [("rewritten", "MODIFIED", 1, 1)]
    assert [net.path for net in net_changes_of(child)] == ["back", "rewritten"]


def test_the_counts_follow_a_change_that_is_taken_back(family):
    main, child = family
    save(child, change("f", total=("MODIFIED", 1)))
    save(main, change("f", total=("MODIFIED", 2)))
    save(child, change("f", "NONE", 0, total=("MODIFIED", 1)))
    assert net_changes_of(main) == [("f", "MODIFIED", 1, 1)]


def test_rows_with_no_totals_are_added_up(family):
    save(family[0], change("f"))
    save(family[1], change("f", total=("MODIFIED", 1)))
    assert net_changes_of(family[0]) == [("f", "MODIFIED", 2, 2)]


def test_many_files_give_a_row_each_and_few_frames(family):
    made = [change(f"file{n}", "CREATED", total=("CREATED", 1)) for n in range(3_000)]
    save(family[0], change("temporary", "NONE"), *made)
    assert FileChange.objects.count() == 3_000 and Event.objects.count() == MOST_FRAMES
    assert Event.objects.order_by("seq").last().data["more"] == 3_000 - MOST_FRAMES


@pytest.mark.django_db(transaction=True)
async def test_very_many_changes_are_saved_in_small_commits(family):
    main, sizes = family[0], []

    def commit(action, changes, unmerged):
        sizes.append(len(changes))
        with changing(main) as (tx, session):
            return action(tx, session, changes, unmerged)

    def finish(changes):
        with changing(main) as (tx, session):
            forget_unmerged(tx, session, changes)
            record_changes(tx, session, changes, True)
        rows = set(FileChange.objects.values_list("path", flat=True))
        return rows, [frame.data for frame in Event.objects.order_by("seq")]

    await sync_to_async(commit)(record_rows, [change("given up")], True)
    made = [change(f"file{n}", "CREATED") for n in range(3_000)]
    journal = SimpleNamespace(write=sync_to_async(commit))
    rest = await save_ahead(journal, [*made, change("temporary", "NONE")], unmerged=True)
    rows, frames = await sync_to_async(finish)(rest)
    assert max(sizes) <= 500 and sum("is_saved" not in each for each in rest) == MOST_FRAMES
    assert rows == {each["path"] for each in made}
    assert len(frames) == MOST_FRAMES and frames[-1]["more"] == 3_000 - MOST_FRAMES
