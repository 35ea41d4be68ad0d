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
from tests.chaos.work import STARTED
from tests.support.scripted_model import Turn


@pytest.fixture(scope="module")
async def storm(tmp_path_factory):
    return await Storm(tmp_path_factory.mktemp("storm"), seed=1).run(300, faults=10, seconds=18, workers=3)


def test_nothing_is_lost_doubled_stuck_or_left_over(storm):
    storm.report()
    assert checks.broken(storm.evidence) == {}
    assert storm.has_seen_a_copy, "the search for copies that are left over looks in the wrong place"
    assert sum(len(family.executions) for family in storm.families) >= 300
    assert (storm.faults.done.total(), len(storm.faults.done)) == (10, 9)
    assert storm.model.failures and storm.faults.resumes
    assert all(list(checks.tasks(storm.evidence, kind)) for kind in ("commands", "process", "copy"))
    assert any(family.plan.script_line for family in storm.families)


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


def rewrite_slots(old, new):
    def tamper(evidence):
        for family in evidence.families:
            family.slots = family.slots.replace(old, new)

    return tamper


def leave_a_conflict(evidence):
    merges = (each["merge"] for family in evidence.families for each in family.executions)
    next(filter(None, merges))["state"] = "CONFLICT"


def leave_a_branch(evidence):
    evidence.families[0].branches = ["retinue/1-worker"]


def tell_endings_twice(evidence):
    for _, task, told in checks.tasks(evidence, "process"):
        notice = {"role": "user", "content": f"Your background process {checks.process_id(told[0])} ended."}
        evidence.histories[task.name] += [notice, notice]


def start_an_agent_twice(evidence):
    next(family for family in evidence.families if family.workflows).workflows[0]["agents_started"] += 1


def drop_workflows_cards(evidence):
    for family in evidence.families:
        if family.workflows:
            family.messages[family.session] = []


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
    evidence.callers[max(evidence.seconds_up, key=evidence.seconds_up.get)] = 1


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
        (checks.background_processes_misreported, drop_lines),
        (checks.background_processes_misreported, rewrite(STARTED, "")),
        (checks.background_processes_misreported, rewrite(STARTED, STARTED * 2)),
        (checks.background_processes_misreported, tell_endings_twice),
        (checks.copies_not_merged_once, rewrite_slots("filled", "")),
        (checks.copies_not_merged_once, rewrite_slots("slot", "filled")),
        (checks.copies_not_merged_once, leave_a_conflict),
        (checks.copies_left_over, leave_a_branch),
        (checks.workflows_misreported, start_an_agent_twice),
        (checks.workflows_misreported, drop_lines),
        (checks.results_lost, drop_workflows_cards),
        (checks.read_twice, rewrite("RESULT(5.0)", "RESULT(5.0) RESULT(5.0)")),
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
