"""A short storm with every kind of fault, and proof from its evidence that each check can fail."""

import copy
import subprocess

import psutil
import pytest

from tests.chaos import checks
from tests.chaos.clients import Feed
from tests.chaos.cluster import Cluster
from tests.chaos.model import NOTE, STEER, Model
from tests.chaos.storm import MIX, Storm
from tests.support.scripted_model import Turn


@pytest.fixture(scope="module")
async def storm(tmp_path_factory):
    return await Storm(tmp_path_factory.mktemp("storm"), seed=1).run(300, faults=10, seconds=18, workers=3)


def test_nothing_is_lost_doubled_stuck_or_left_over(storm):
    storm.report()
    assert checks.broken(storm.evidence) == {}
    assert sum(len(family.executions) for family in storm.families) >= 300
    assert (storm.faults.done.total(), len(storm.faults.done)) == (10, 9)
    assert storm.model.failures and storm.faults.resumes


def rewrite(old, new):
    def tamper(evidence):
        for history in evidence.histories.values():
            for message in history:
                message["content"] = (message.get("content") or "").replace(old, new)

    return tamper


def drop_cards(evidence):
    family = evidence.families[0]
    for message in family.messages[family.session]:
        message["metadata"] = {}


def double_messages(evidence):
    family = evidence.families[0]
    family.messages[family.session] *= 2


def double_lines(evidence):
    for family in evidence.families:
        family.lines *= 2


def drop_lines(evidence):
    for family in evidence.families:
        family.lines = []


def leave(phase, owed):
    def tamper(evidence):
        session = evidence.families[0].session
        evidence.sessions = [
            (*row[:1], phase, row[2], owed) if row[0] == session else row for row in evidence.sessions
        ]

    return tamper


def drop_last_frame(evidence):
    family = evidence.families[0]
    family.feeds[family.session].frames.pop()


def idle_worker(evidence):
    evidence.callers["worker-0"] = 1


@pytest.mark.parametrize(
    ("check", "tamper"),
    [
        (checks.results_lost, rewrite("RESULT(1.0)", "")),
        (checks.results_lost, rewrite(NOTE, "")),
        (checks.results_lost, rewrite(STEER, "")),
        (checks.results_lost, drop_cards),
        (checks.read_twice, rewrite("RESULT(1.0)", "RESULT(1.0) RESULT(1.0)")),
        (checks.read_twice, rewrite("RESULT(1.0)", "RESULT(1.0) RESULT(2.0)")),
        (checks.read_twice, double_messages),
        (checks.commands_run_twice, double_lines),
        (checks.commands_misreported, drop_lines),
        (checks.sessions_stuck_or_failed, leave("WAITING_SUBAGENTS", False)),
        (checks.sessions_stuck_or_failed, leave("IDLE", False)),
        (checks.sessions_stuck_or_failed, leave("COMPLETED", True)),
        (checks.frames_missing_or_out_of_order, drop_last_frame),
        (checks.frames_missing_or_out_of_order, double_messages),
        (checks.workers_left_idle, idle_worker),
    ],
)
def test_a_check_fails_on_evidence_of_its_fault(storm, check, tamper):
    evidence = copy.deepcopy(storm.evidence)
    tamper(evidence)
    assert check.__name__ in checks.broken(evidence)


@pytest.mark.parametrize("seqs", [[1, 3], [1, 1], [2, 1]])
def test_a_client_notices_a_gap_or_a_repeat(seqs):
    feed = Feed()
    for frame in [{"type": "subscribed"}, *({"type": "message_saved", "seq": seq} for seq in seqs)]:
        feed.take(frame | {"sessionId": 1})
    assert len(feed.disorder) == 1


@pytest.mark.parametrize(("later", "rewritten"), [("sabc", []), ("sa", []), ("sacb", ["0"]), ("tab", ["0"])])
def test_the_model_notices_a_rewritten_history(later, rewritten):
    model = Model(1, MIX)
    for contents in ("sab", later):
        model.compare(Turn("lead", "0", {"messages": [{"content": each} for each in contents]}))
    assert model.rewritten == rewritten


def test_a_process_left_in_a_workspace_is_found(tmp_path):
    (tmp_path / "workspaces").mkdir()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=tmp_path / "workspaces") as stray:
        assert Cluster(tmp_path, "").processes() == [psutil.Process(stray.pid)]
