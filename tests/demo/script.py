"""What the demo's model says. It understands nothing: each reply is written here."""

import asyncio
import random
from typing import NamedTuple

from tests.support.scripted_model import Reply, text_of
from tests.support.scripts import call

from . import review

PROMPT = "The checkout tests fail. Find out why, and fix each cause in parallel."
TESTS = "python3 -m unittest"
# A stream that ends without usage, so that Retinue estimates it from the real text.
ENDING = b'data: {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'


class Fix(NamedTuple):
    title: str
    module: str
    old: str
    new: str
    report: str
    seconds: float  # that it takes over each step


FIXES = [
    Fix(
        "Fix free shipping",
        "shipping",
        "cents > FREE_FROM",
        "cents >= FREE_FROM",
        "A basket of exactly 50.00 paid for shipping. The comparison is now `>=`.",
        0.7,
    ),
    Fix(
        "Fix discount codes",
        "discounts",
        "CODES.get(code, 0)",
        "CODES.get(code.strip().upper(), 0)",
        "Codes were compared as typed. Letter case and spaces no longer matter.",
        2.5,
    ),
    Fix(
        "Fix tax rounding",
        "tax",
        "cents * PERCENT // 100",
        "(cents * PERCENT + 50) // 100",
        "Tax was always rounded down. It now goes to the nearest cent.",
        3.5,
    ),
]
SUMMARY = """\
All three tests pass.

| File | Cause |
| --- | --- |
| `shipping.py` | The threshold itself was not free |
| `discounts.py` | Codes were case-sensitive |
| `tax.py` | Fractions of a cent were dropped |

Tax stays in whole cents, so no floating point is involved:

```python
def tax(cents):
    return (cents * PERCENT + 50) // 100  # half a cent rounds up
```

**Changes** has each subagent's diff, and can undo it.
"""
SHARING_OUT = (
    "Three tests fail, each in a different module. I'll give each to a subagent in a private copy, "
    "which is merged only if its test passes."
)
OFF_SCRIPT = (
    "I am the demo's **scripted model**, so I cannot answer that. The server, the tools and the subagents "
    "are real. To work with a real model, stop the demo and use `make run`."
)


def play(model, pace=1.0):
    def say(text="", *calls, reasoning=""):
        thought = [{"reasoning_content": reasoning}] if reasoning else []
        timing = {"chunks": 1 + len(text) // 8, "chunk_delay": 0.03 * pace}
        return Reply(text, list(calls), deltas=thought, ending=ENDING, **timing)

    def lead(turn):
        if turn.step == 0:
            looks = call("glob", pattern="*.py"), call("shell", command=TESTS)
            return say("", *looks, reasoning="The failures will show where to look, so run the tests first.")
        if turn.step == 1:
            return say(SHARING_OUT, *map(spawn_for, FIXES))
        if turn.text.count("has ended") < len(FIXES):
            return say("They are working side by side. I'll run the whole suite once they have reported.")
        if turn.step == 2:
            return say("", call("shell", command=TESTS))
        if turn.messages[-1]["role"] != "tool":
            return say(OFF_SCRIPT)
        return say(
            SUMMARY if "\nOK" in turn.results("shell")[-1] else "The tests did not pass: see the last step."
        )

    def worker(turn, fix):
        path = f"{fix.module}.py"
        return [
            say("", call("read_file", path=path), call("grep", pattern=fix.module, glob="test_*.py")),
            say("I see the cause.", call("edit_file", path=path, old_string=fix.old, new_string=fix.new)),
            say("", call("shell", command=f"{TESTS} -k {fix.module}")),
            say(fix.report),
        ][min(turn.step, 3)]

    async def answer(turn):
        first = next(text_of(message) for message in turn.messages if message["role"] == "user")
        if fix := next((fix for fix in FIXES if task(fix) in first), None):
            await asyncio.sleep(fix.seconds * pace)
            return worker(turn, fix)
        if task_given := next(filter(review.is_reviewer, first.splitlines()), None):
            await asyncio.sleep(random.uniform(0.5, 3) * pace)
            return say(*review.reviewer(turn, task_given))
        if review.PROMPT in first and review.SUMMARY not in turn.text:
            return say(*review.lead(turn))
        return lead(turn) if PROMPT in first and "spawn_subagent" in turn.tools else say(OFF_SCRIPT)

    model.roles[""] = answer


def spawn_for(fix):
    in_a_copy = {"isolation": "worktree", "check": f"{TESTS} -k {fix.module}"}
    return call("spawn_subagent", agent_type="worker", title=fix.title, task=task(fix), **in_a_copy)


def task(fix):
    return f"test_{fix.module} fails. Fix the cause in {fix.module}.py, and run that test."
