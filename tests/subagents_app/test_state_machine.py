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

from sessions_app.actions import changes, claims, ending, requests, rounds, worker_losses
from sessions_app.actions.briefings import new_briefing
from sessions_app.actions.scheduling import park
from sessions_app.agent.registry import built_in_tools
from sessions_app.agent.tool_use import ToolUse, answer_state_calls
from sessions_app.common.errors import Conflict, Superseded
from sessions_app.llm.types import Reply, Usage
from sessions_app.models import ENDED, Event, Message, Session, Wait
from sessions_app.store.outbox import QUEUES, queue
from sessions_app.store.tx import transact
from subagents_app.actions import workflow_steps
from subagents_app.actions.starting import ChildSetup
from subagents_app.child_setup import ChildOptions
from subagents_app.models import SubagentExecution, Workflow, WorkflowStep
from subagents_app.workflows.formats import Paused, ScriptCall, TurnResult
from tests.support.scripted_model import history_fault

WORKER = ChildOptions("worker")
SETUPS = {WORKER: ChildSetup("worker", new_briefing("", [], {"max_turns": None}), "READ_WRITE", "m", False)}
PICK = st.integers(0, 99)
MOVES = ["spawn"] * 4 + ["delegate", "answer", "answer", "wait", "any", "steer", "again", "cancel"]
MOVES += ["workflow", "workflow", "end workflow"]
AGENTS_OF_A_SCRIPT = 4
numbers = count()


@dataclass
class Held:
    session: Session
    worker: str
    step: int = 0
    asking: bool = False  # the model call is under way
    calls: list = field(default_factory=list)
    stock: workflow_steps.Outstanding | None = None  # what a workflow's driver has found to do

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
        self.given = []  # the tasks whose results a script has had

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
            for claim in claims.histories(claims.claim(tx, worker, [session_id])):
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

    def advance_script(self, held, moves):
        """One write of a workflow's driver, whose script asks for agents two at a time."""
        if not held.stock:
            held.stock = held.write(workflow_steps.take_stock)
            return True
        (asked, answered, _), held.stock = held.stock, None
        workflow = Workflow.objects.get(pk=held.session.pk)
        if asked:
            held.write(workflow_steps.start_agents, [(step, SETUPS[WORKER]) for step in asked])
            return True
        if workflow.turns and not answered:
            return not held.write(workflow_steps.wait)
        first, steps = workflow.steps_asked, WorkflowStep.objects.filter(workflow=workflow)
        numbers_now = range(first, min(first + 2, AGENTS_OF_A_SCRIPT))
        did = TurnResult([ScriptCall(n, "agent", {"task": "Work."}, 1) for n in numbers_now], [])
        if moves[0][0] == "fail":
            did = TurnResult([], [], error="The script raised.")
        elif did.requests or steps.filter(state="RUNNING").exists():
            did = did._replace(paused=Paused(b"", first + len(did.requests), 0))
        else:
            did = did._replace(result=json.dumps(f"RESULT({next(numbers)})"))
        held.write(workflow_steps.save_turn, workflow.turns + 1, answered, did, "1")
        self.given += [step.answer["value"]["task_id"] for step in answered]
        return did.paused is not None

    def advance(self, held, moves):
        if held.session.runs_script:
            return self.advance_script(held, moves)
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
            "workflow": ("run_workflow", {"script": "1", "title": "Work", "most_agents": 9, "reuse": 0}),
        }
        if executions := self.executions():
            execution = pick(executions, n)
            follow_up = {"child_session_id": execution.child_id, "task": "More."}
            made["steer"], made["again"] = ("subagent_followup", follow_up), ("delegate_followup", follow_up)
            made["cancel"] = "cancel_subagent", {"task_id": execution.pk}
            made["end workflow"] = "cancel_workflow", {"workflow_id": execution.pk}
        if move in made:
            return {"id": f"c{next(numbers)}", "name": made[move][0], "arguments": json.dumps(made[move][1])}
        return None

    def make_calls(self, held):
        call = held.calls[0]
        tool = built_in_tools()[call["name"]]
        use = ToolUse(call["id"], "", tool, tool.arguments.model_validate_json(call["arguments"]), {})
        prepared = {call["id"]: "1"} if tool.name == "run_workflow" else SETUPS
        if not held.write(answer_state_calls, [use], prepared):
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
        for giver in (main, *(each.child for each in executions if each.is_workflow)):
            own = [each for each in executions if (each.workflow_id or main.pk) == giver.pk]
            assert giver.running_children == sum(each.is_running for each in own)
            assert giver.awaited_children == sum(bool(each.awaited) for each in own)
            assert giver.unread_results == sum(each.unread for each in own)
            assert giver.is_active or not giver.running_children, "an orphan"
        assert main.unread_messages == main.messages.filter(unread=True).count()
        assert {each.child_id for each in running} == {e.child_id for e in executions if e.child.is_active}
        for each in executions:
            assert (each.delivery_status == "PENDING") == each.is_running
            if not each.is_running:
                outcome = each.status, each.delivery_status, each.result
                assert self.ended.setdefault(each.pk, outcome) == outcome

    @invariant()
    def it_never_completes_with_anything_unread(self):
        main = Session.objects.get(pk=self.main.pk)
        assert main.phase != "COMPLETED" or not (main.unread_results or main.unread_messages)

    @invariant()
    def each_result_has_one_card_and_is_read_at_most_once(self):
        messages = list(self.main.messages.all())
        cards = [
            m.metadata["backgroundSubagentCompletion"] for m in messages if m.position is None and m.metadata
        ]
        delivered = self.executions().filter(delivery_status="DELIVERED", workflow=None)
        assert sorted(card["execution_id"] for card in cards) == [e.pk for e in delivered if e.background]
        read = []
        for message in (message for message in messages if message.position is not None):
            if "result" in message.private:
                read.append(message.private["result"]["task_id"])
            elif message.role == "TOOL":
                answer = json.loads(message.content)
                read += [r["task_id"] for r in answer.get("background_subagents", [answer]) if "result" in r]
        assert sorted(read) == [each.pk for each in delivered if not each.unread]

    @invariant()
    def a_script_is_given_each_result_once(self):
        assert len(self.given) == len(set(self.given))
        for script in self.sessions().filter(runs_script=True, phase="COMPLETED"):
            tasks = set(script.workflow_tasks.values_list("id", flat=True))
            assert len(tasks) == AGENTS_OF_A_SCRIPT and tasks <= set(self.given)

    @precondition(lambda self: Session.objects.get(pk=self.main.pk).phase in ENDED)
    @rule(n=PICK)
    def rewind_and_redo(self, n):
        """The rows agree after a rewind, and the other invariants find any trace that a redo leaves."""
        changes.rewind(self.main, pick(self.main.messages.shown().filter(role="USER"), n).pk)
        self.rows_agree()
        for session in self.sessions():
            self.check_history(session)
        changes.redo(self.main)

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
        self.it_never_completes_with_anything_unread()
        self.rows_agree()
        self.each_result_has_one_card_and_is_read_at_most_once()
        seen = "".join(self.main.messages.exclude(position=None).values_list("content", flat=True))
        assert [seen.count(message) for message in self.sent] == [1] * len(self.sent)
        for task in self.executions().filter(status="COMPLETED", workflow=None):
            assert task.value.startswith("RESULT(") and seen.count(task.value) >= 1
        for session in self.sessions():
            self.check_history(session)
            stored = [Message.objects.shown().filter(session=session), Event.objects.filter(session=session)]
            assert sorted(row.seq for rows in stored for row in rows) == list(range(1, session.seq + 1))

    def check_history(self, session):
        history = list(session.messages.exclude(position=None).order_by("position"))
        assert [message.position for message in history] == list(range(session.history_length))
        request = [
            {"role": m.role.lower(), "content": m.content, "tool_calls": m.tool_calls}
            | {"tool_call_id": m.tool_call_id}
            for m in history
        ]
        assert history_fault([*request, {"role": "user", "content": "Next."}]) is None


@pytest.mark.django_db(transaction=True)
def test_no_order_of_actions_loses_or_doubles_a_result(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    options = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}
    options["phases"] = [Phase.generate]  # shrinking these takes minutes
    run_state_machine_as_test(Family, settings=settings(max_examples=50, stateful_step_count=50, **options))

    outcomes = set(SubagentExecution.objects.values_list("invocation_type", "status", "delivery_status"))
    assert {kind for kind, *_ in outcomes} == {"BACKGROUND", "DELEGATE", "FOLLOWUP", "SCRIPT", "WORKFLOW"}
    assert {("SCRIPT", "COMPLETED", "DELIVERED"), ("WORKFLOW", "CANCELLED", "SUPPRESSED")} <= outcomes
    assert {outcome[1:] for outcome in outcomes} == {
        ("COMPLETED", "DELIVERED"),
        ("FAILED", "DELIVERED"),
        ("CANCELLED", "DELIVERED"),
        ("CANCELLED", "SUPPRESSED"),
    }, "the runs were too shallow to show anything"
