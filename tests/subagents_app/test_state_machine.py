"""Any order of the actions loses and doubles no result. Workers here are only their claims and writes."""

import json
from dataclasses import dataclass, field
from itertools import count

import pytest
from django.contrib.auth.models import User
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from sessions_app.actions import claims, ending, requests, rounds, worker_losses
from sessions_app.actions.briefings import new_briefing
from sessions_app.actions.scheduling import park
from sessions_app.agent.registry import built_in_tools
from sessions_app.agent.tool_use import ToolUse, answer_state_calls
from sessions_app.common.errors import Conflict, Superseded
from sessions_app.llm.types import Reply, Usage
from sessions_app.models import ENDED, Event, Message, Session, Wait
from sessions_app.store.outbox import QUEUES, queue
from sessions_app.store.tx import transact
from subagents_app.actions.starting import ChildSetup
from subagents_app.child_setup import ChildOptions
from subagents_app.models import SubagentExecution
from tests.support.scripted_model import history_fault

SETUPS = {
    ChildOptions("worker"): ChildSetup(
        "worker", new_briefing("", [], {"max_turns": None}), "READ_WRITE", "m", False
    )
}
PICK = st.integers(0, 99)
MOVES = ["spawn"] * 4 + ["delegate", "answer", "answer", "wait", "any", "steer", "again", "cancel"]
numbers = count()


@dataclass
class Held:
    session: Session
    worker: str
    step: int = 0
    asking: bool = False  # the model call is under way
    calls: list = field(default_factory=list)

    def write(self, action, *args):
        with transact(self.session.root_id, self.session.pk) as tx:
            session = claims.fenced(tx, self.session.pk, self.session.epoch, self.step)
            result = action(tx, session, *args)
        self.step += 1
        return result


def pick(options, n):
    options = list(options)
    return options[n % len(options)]


class Family(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        user = User.objects.create(username=f"user{next(numbers)}", is_staff=True)
        self.main = requests.create_session(user, prompt="Go.", execution_mode="LOCAL", model="openai:m")
        self.jobs, self.held, self.ended, self.sent = {}, [], {}, []

    def sessions(self):
        return Session.objects.filter(user=self.main.user)

    def executions(self):
        return SubagentExecution.objects.filter(parent=self.main).order_by("id")

    def collect_jobs(self):
        for name in QUEUES:
            self.jobs.update(job.args for job in queue(name).jobs)
            queue(name).empty()

    @initialize(children=st.integers(0, 3))
    def begin_with_children_under_way(self, children):
        self.collect_jobs()
        self.take_job(0, "a")
        for _ in range(2 + children):
            self.step(0, [("spawn", 0)] * children or [("answer", 0)])
        self.collect_jobs()
        while self.jobs:
            self.take_job(0, "b")

    @precondition(lambda self: self.held)
    @rule(n=PICK)
    def provider_refuses(self, n):
        self.step(-1 - n, [("fail", 0)])

    @precondition(lambda self: self.jobs)
    @rule(n=PICK, worker=st.sampled_from("ab"))
    def take_job(self, n, worker):
        session_id = pick(self.jobs, n)
        root_id = self.jobs.pop(session_id)
        with transact(root_id, session_id) as tx:
            if tx.session(session_id).worker == worker:  # a host never claims what it is running
                return
            for claim in claims.claim(tx, worker, [session_id]):
                calls = [call for message in claim.messages for call in message.tool_calls]
                still_open = [call for call in calls if call["id"] in claim.session.open_calls]
                self.held.append(Held(claim.session, worker, calls=still_open))

    @precondition(lambda self: self.held)
    @rule(n=PICK, moves=st.lists(st.tuples(st.sampled_from(MOVES), PICK), min_size=1, max_size=3))
    def step(self, n, moves):
        held = pick(self.held, n)
        current = Session.objects.get(pk=held.session.pk)
        stale = current.epoch != held.session.epoch
        try:
            goes_on = self.advance(held, moves)
        except Superseded:
            assert stale
            goes_on = False
        else:
            assert not stale, "a lost claim could still write"
        if not goes_on:
            self.held.remove(held)

    @rule(n=PICK, moves=st.lists(st.tuples(st.sampled_from(MOVES), PICK), min_size=1, max_size=3))
    def run_for_a_while(self, n, moves):
        """Makes the deep states common."""
        if self.jobs:
            self.take_job(n, "a")
        for _ in range(3):
            if self.held:
                self.step(n, moves)

    def advance(self, held, moves):
        if held.calls:
            return self.make_calls(held)
        if not held.asking:
            held.asking = held.write(rounds.next_round) is not None
            return held.asking
        held.asking = False
        if moves[0][0] == "fail":
            held.write(ending.fail, "The provider refused.")
            return False
        is_main = held.session.pk == self.main.pk
        held.calls = [call for move in moves if is_main and (call := self.call_for(*move))]
        text = "Thinking." if is_main else f"RESULT({next(numbers)})"
        held.write(rounds.save_reply, Reply(text, "", list(held.calls), Usage(1, 1)), None, False)
        return True

    def call_for(self, move, n):
        new = {"agent_type": "worker", "task": "Work."}
        made = {
            "spawn": ("spawn_subagent", new),
            "delegate": ("delegate", new),
            "wait": ("wait_subagents", {}),
            "any": ("wait_subagents", {"mode": "any"}),
        }
        if executions := self.executions():
            execution = pick(executions, n)
            follow_up = {"child_session_id": execution.child_id, "task": "More."}
            made["steer"], made["again"] = ("subagent_followup", follow_up), ("delegate_followup", follow_up)
            made["cancel"] = "cancel_subagent", {"task_id": execution.pk}
        if move in made:
            return {"id": f"c{next(numbers)}", "name": made[move][0], "arguments": json.dumps(made[move][1])}
        return None

    def make_calls(self, held):
        call = held.calls[0]
        tool = built_in_tools()[call["name"]]
        use = ToolUse(call["id"], "", tool, tool.arguments.model_validate_json(call["arguments"]), {})
        if not held.write(answer_state_calls, [use], SETUPS):
            return not held.write(park, Wait.SUBAGENTS)
        del held.calls[0]
        return True

    @rule()
    def message(self):
        self.sent.append(f"MESSAGE({next(numbers)})")
        requests.send_message(self.main, self.sent[-1])

    @rule(n=PICK)
    def cancel(self, n):
        session = pick([each for each in self.sessions().order_by("-id") if each.is_active] or [self.main], n)
        assert not requests.cancel(session).is_active

    @precondition(lambda self: Session.objects.get(pk=self.main.pk).phase in ENDED)
    @rule()
    def retry(self):
        try:
            assert requests.retry(self.main).phase == "RUNNING"
        except Conflict:
            assert Session.objects.get(pk=self.main.pk).phase == "COMPLETED"

    @precondition(lambda self: self.held)
    @rule(worker=st.sampled_from("ab"), frozen=st.booleans())
    def lose_worker(self, worker, frozen):
        """A frozen one still believes in its claims, and will try to write."""
        with transact() as tx:
            worker_losses.end_lease(tx, worker, crashed=True)
        self.held = [held for held in self.held if frozen or held.worker != worker]

    @invariant()
    def work_always_has_a_job(self):
        self.collect_jobs()
        held = {(each.session.pk, each.session.epoch) for each in self.held}
        for session in self.sessions():
            if session.worker:
                assert (session.pk, session.epoch) in held
            elif session.ready_at:
                assert session.pk in self.jobs
            elif session.is_active:
                assert session.waiting_for_subagents and session.running_children

    @invariant()
    def rows_agree(self):
        main, executions = (
            Session.objects.get(pk=self.main.pk),
            list(self.executions().select_related("child")),
        )
        running = [each for each in executions if each.is_running]
        assert main.running_children == len(running)
        assert main.awaited_children == sum(bool(each.awaited) for each in executions)
        assert main.unread_results == sum(each.unread for each in executions)
        assert main.unread_messages == main.messages.filter(unread=True).count()
        assert {each.child_id for each in running} == {e.child_id for e in executions if e.child.is_active}
        assert main.is_active or not running, "an orphan"
        assert main.phase != "COMPLETED" or not (main.unread_results or main.unread_messages)
        for each in executions:
            assert (each.delivery_status == "PENDING") == each.is_running
            if not each.is_running:
                outcome = each.status, each.delivery_status, each.result
                assert self.ended.setdefault(each.pk, outcome) == outcome

    @invariant()
    def each_result_has_one_card_and_is_read_at_most_once(self):
        messages = list(self.main.messages.all())
        cards = [
            m.metadata["backgroundSubagentCompletion"] for m in messages if m.position is None and m.metadata
        ]
        delivered = self.executions().filter(delivery_status="DELIVERED")
        assert sorted(card["execution_id"] for card in cards) == [e.pk for e in delivered if e.background]
        read = []
        for message in (message for message in messages if message.position is not None):
            if "result" in message.private:
                read.append(message.private["result"]["task_id"])
            elif message.role == "TOOL":
                answer = json.loads(message.content)
                read += [r["task_id"] for r in answer.get("background_subagents", [answer]) if "result" in r]
        assert sorted(read) == [each.pk for each in delivered if not each.unread]

    def teardown(self):
        """Left alone with a model that only answers, everything ends, with nothing unread."""
        self.message()
        for _ in range(500):
            self.collect_jobs()
            if self.held:
                self.step(0, [("answer", 0)])
            elif self.jobs:
                self.take_job(0, "a")
            else:
                break
        assert Session.objects.get(pk=self.main.pk).phase == "COMPLETED"
        self.rows_agree()
        self.each_result_has_one_card_and_is_read_at_most_once()
        seen = "".join(self.main.messages.exclude(position=None).values_list("content", flat=True))
        assert [seen.count(message) for message in self.sent] == [1] * len(self.sent)
        for result in self.executions().filter(status="COMPLETED").values_list("result", flat=True):
            assert result.startswith("RESULT(") and seen.count(result) >= 1
        for session in self.sessions():
            self.check_history_and_frames(session)

    def check_history_and_frames(self, session):
        history = list(session.messages.exclude(position=None).order_by("position"))
        assert [message.position for message in history] == list(range(session.history_length))
        request = [
            {"role": m.role.lower(), "content": m.content, "tool_calls": m.tool_calls}
            | {"tool_call_id": m.tool_call_id}
            for m in history
        ]
        assert history_fault([*request, {"role": "user", "content": "Next."}]) is None
        stored = [Message.objects.shown().filter(session=session), Event.objects.filter(session=session)]
        assert sorted(row.seq for rows in stored for row in rows) == list(range(1, session.seq + 1))


@pytest.mark.django_db(transaction=True)
def test_no_order_of_actions_loses_or_doubles_a_result(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    options = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}
    options["phases"] = [Phase.generate]  # shrinking these takes minutes
    run_state_machine_as_test(Family, settings=settings(max_examples=50, stateful_step_count=50, **options))

    outcomes = set(SubagentExecution.objects.values_list("invocation_type", "status", "delivery_status"))
    assert {kind for kind, *_ in outcomes} == {"BACKGROUND", "DELEGATE", "FOLLOWUP"}
    assert {outcome[1:] for outcome in outcomes} == {
        ("COMPLETED", "DELIVERED"),
        ("FAILED", "DELIVERED"),
        ("CANCELLED", "DELIVERED"),
        ("CANCELLED", "SUPPRESSED"),
    }, "the runs were too shallow to show anything"
