from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subagents_app.workflows import interpreter
from subagents_app.workflows.formats import Program

CHAINS = """
import asyncio
async def chain(n):
    first = await agent(f"first {n}")
    return await agent(f"second {first}") if n % 2 else first
await asyncio.gather(*[chain(n) for n in range(6)])
"""


def program(script):
    return Program(script, None, None, datetime(2030, 1, 1, tzinfo=UTC))


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=False))
def test_a_replay_at_any_turn_gives_the_same_result(random):
    chains, requests, turns, waiting = program(CHAINS), [], [], []
    did = interpreter.start(chains)
    while did.paused:
        waiting += range(len(requests), len(requests) + len(did.requests))
        requests += did.requests
        if random.random() < 0.5:
            did = interpreter.replay(chains, requests, turns)
            requests = did.requests
        random.shuffle(waiting)
        ended = [waiting.pop() for _ in range(random.randint(1, len(waiting)))]
        turns.append({number: {"value": requests[number].arguments["task"]} for number in sorted(ended)})
        answers = {requests[number].call_id: answer for number, answer in turns[-1].items()}
        did = interpreter.resume(chains, did.paused, answers)
    expected = [f"second first {n}" if n % 2 else f"first {n}" for n in range(6)]
    assert did.result == str(expected).replace("'", '"').replace(", ", ","), did.error


def test_a_replay_that_asks_for_something_else_fails():
    asked = interpreter.start(program('await agent("one")')).requests
    assert interpreter.replay(program('await agent("other")'), asked, []).error == interpreter.DIVERGED


@pytest.mark.parametrize(
    "loop",
    ["while True: pass", 'while True: log("more")', "while True:\n try: nothing()\n except NameError: pass"],
)
def test_a_script_that_never_waits_is_stopped(monkeypatch, loop):
    monkeypatch.setattr(interpreter, "TURN_SECONDS", 0.2)
    did = interpreter.start(program(loop))
    assert "time limit" in did.error or "with no wait" in did.error
    assert len(did.log) <= interpreter.LINES_A_TURN + 1


def test_an_answer_that_comes_before_it_is_awaited_is_kept():
    late = program('early = agent("a")\nlater = await agent("b")\n[await early, later]')
    did = interpreter.start(late)
    first, second = (request.call_id for request in did.requests)
    did = interpreter.resume(late, did.paused, {first: {"value": 1}})
    assert interpreter.resume(late, did.paused, {second: {"value": 2}}).result == "[1,2]"


@pytest.mark.parametrize("script", ['agent("a")', "async def main(): return 1\nmain()"])
def test_a_result_that_was_not_awaited_is_an_error(script):
    assert "await" in interpreter.start(program(script)).error
